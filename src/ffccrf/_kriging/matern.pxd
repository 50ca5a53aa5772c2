cdef extern from "matern.hpp" namespace "ffccrf::kriging" nogil:
    const int QUAD, ROW_ARRAYS, FIRST_COMPONENT

    cdef struct Component:
        pass

    cdef struct Model:
        const Component* components
        int n_components, n_axes, n_space
        double site_variance


cdef inline Model model_of(tuple terms, int n_axes):
    """Read the components, the site's variance and the number of axes of space."""
    cdef const double[:, ::1] components = terms[0]
    cdef Model model
    model.components = <const Component*> &components[0, 0]
    model.n_components = components.shape[0]
    model.site_variance = terms[1]
    model.n_space = terms[2]
    model.n_axes = n_axes
    return model
