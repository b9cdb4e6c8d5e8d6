"""The order of Stridewise's packages, which visibility enforces.

A package, with those inside it, may use the packages before it in this list and none after it.
//core/testing, //tools/build and //tools/support stand apart, and say themselves who may use them.
"""

_LAYERS = [
    "core/base",
    "core/numeric",
    "core/layout",
    "core/memory",
    "core/tensor",
    "core/sharding",
    "core/internal",
    "core/kernel",
    "core/cpu",
    "core/ops",
    "core/dlpack",
    "core/safetensors",
    "core/mx",
    "core/checkpoint",
    "core/flatten",
    "core/grouped",
    "core/embedding",
    "core/matmul",
    "core/attention",
    "core/cost",
    "core/autograd",
    "core/distributed",
    "cuda",
    "proptest",
    "fuzz",
]

def _group(layer, public):
    return ("public_from_" if public else "from_") + layer.replace("/", "_")

# buildifier: disable=unnamed-macro
def layer_groups():
    """Declares the package groups that `layers_above` names."""
    for i, layer in enumerate(_LAYERS):
        below = ["-//%s/..." % lower for lower in _LAYERS[:i]]
        native.package_group(name = _group(layer, False), packages = ["//..."] + below)
        native.package_group(name = _group(layer, True), packages = ["public"] + below)

def layers_above(public = False):
    """The visibility of a target of the calling package: its own layer, and those after it.

    Args:
      public: whether other projects may use the target too.

    Returns:
      A value for `visibility`.
    """
    for layer in _LAYERS:
        if (native.package_name() + "/").startswith(layer + "/"):
            return [Label("//tools/build:" + _group(layer, public))]
    fail("//%s is in no layer of //tools/build:layers.bzl" % native.package_name())
