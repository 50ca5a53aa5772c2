"""Programs depend on these names and signatures: they may gain keywords, and lose nothing."""

import inspect
import re
from pathlib import Path

import ffccrf
from ffccrf import image, plotting, raster


def signature_of(function):
    signature = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return str(signature.replace(parameters=bare, return_annotation=signature.empty))


def public_api():
    for module in (ffccrf, image, plotting, raster):
        for name in sorted(module.__all__):
            member, path = getattr(module, name), f"{module.__name__}.{name}"
            if inspect.ismodule(member):
                continue
            yield path + signature_of(member)
            for method, function in inspect.getmembers(member, inspect.isroutine):
                is_ours = (getattr(function, "__module__", None) or "").startswith("ffccrf")
                if is_ours and not method.startswith("_"):
                    yield f"{path}.{method}{signature_of(function)}"


def test_the_source_of_every_public_name_can_be_read():
    for module in (ffccrf, image, plotting, raster):
        for name in module.__all__:
            member = getattr(module, name)
            assert inspect.ismodule(member) or f" {name}" in inspect.getsource(member)


def parameters_of(line):
    path, listed = line[:-1].split("(", 1)
    positional, _, keywords = listed.partition("*, ")
    return path, positional.rstrip(", "), set(re.split(r", (?=\w+(?:=|,|$)|\*\*)", keywords)) - {""}


def test_names_and_signatures_are_as_released():
    today = {path: rest for path, *rest in map(parameters_of, public_api())}
    for line in Path(__file__).with_name("public_api.txt").read_text().splitlines():
        path, positional, keywords = parameters_of(line)
        # A required argument may become optional.
        pattern = ", ".join(f"{re.escape(name)}(=None)?" for name in positional.split(", "))
        assert re.fullmatch(pattern, today[path][0])
        assert today[path][1] >= keywords
