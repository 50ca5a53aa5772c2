"""Fields of classes: their mean field, sampler and objectives."""
