"""The table of published backbones. It imports no network, so settings and help can read it."""

from dataclasses import dataclass, replace

from one_jax.errors import InputError, option

_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_MAX_SIZE = 1036

# An index refuses weights other than its own, so a download must never follow a change upstream.
REVISIONS = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/dinov2-with-registers-small": "0d9846e56b43a21fa46d7f3f5070f0506a5795a9",
    "facebook/dinov2-base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    "facebook/dinov2-large": "47b73eefe95e8d44ec3623f8890bd894b6ea2d6c",
    "microsoft/resnet-50": "34c2154c194f829b11125337b98c8f5f9965ff19",
    "google/siglip2-base-patch16-224": "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    "timm/vgg16.tv_in1k": "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
}


@dataclass(frozen=True, kw_only=True)
class BackboneSpec:
    """All that the library knows of a published network before it loads one.

    Attributes:
        name: what users call it.
        repository: where Hugging Face has its weights; None if the user must bring them.
        architecture: its Flax module, as `file.Class` within `one_jax.backbones`.
        shape: that module's arguments.
        sizes: the sides that its input may have.
        mean: of each of R, G and B on a scale of 0 to 1.
        std: likewise.
        interpolation: the filter that its training images were resized with.
        descriptor_width: of the global descriptor, without taps.
        map_width: of the feature map, without taps.
        has_taps: whether earlier layers can be joined to the last.
        gflop: of one pass at 224 px, counting a multiplication and an addition as two.
        cpu_batch: passes in one call on a CPU, which is fastest while they fit its cache.
        float32_layers: layers that rounding to bfloat16 would harm.
        stand_in: what to suggest if the weights cannot be had.
    """

    name: str
    repository: str | None
    architecture: str
    shape: tuple[object, ...] = ()
    sizes: range = range(224, 225)
    mean: tuple[float, float, float] = _IMAGENET_MEAN
    std: tuple[float, float, float] = _IMAGENET_STD
    interpolation: str = "bicubic"
    descriptor_width: int
    map_width: int
    has_taps: bool = False
    gflop: float
    cpu_batch: int = 2
    float32_layers: tuple[str, ...] = ()
    stand_in: str | None = None


def _dinov2(variant: str, width: int, depth: int, gflop: float) -> BackboneSpec:
    return BackboneSpec(
        name=f"dinov2-{variant}",
        repository=f"facebook/dinov2-{variant}",
        architecture="vit.ViT",
        shape=(width, depth),
        sizes=range(28, _MAX_SIZE + 1, 14),
        descriptor_width=width,
        map_width=width,
        has_taps=True,
        gflop=gflop,
    )


def _vgg(late_layers: int, gflop: float, stand_in: str | None = None) -> BackboneSpec:
    name = f"vgg{7 + 3 * late_layers}"
    return BackboneSpec(
        name=name,
        repository=f"timm/{name}.tv_in1k",
        architecture="vgg.Vgg",
        shape=((2, 2, *[late_layers] * 3),),
        interpolation="bilinear",
        descriptor_width=4096,
        map_width=512,
        gflop=gflop,
        cpu_batch=8,
        stand_in=stand_in,
    )


# Its descriptors can be compared with words.
SIGLIP = BackboneSpec(
    name="siglip2-base",
    repository="google/siglip2-base-patch16-224",
    architecture="vit.ViT",
    shape=(768, 12, 16, 14, 0, True),
    mean=(0.5, 0.5, 0.5),
    std=(0.5, 0.5, 0.5),
    interpolation="bilinear",
    descriptor_width=768,
    map_width=768,
    gflop=35.4,
)
SPECS = (
    _dinov2("small", 384, 12, 12.2),
    replace(
        _dinov2("small", 384, 12, 12.4),
        name="dinov2-registers-small",
        repository="facebook/dinov2-with-registers-small",
        shape=(384, 12, 14, 37, 4),
    ),
    _dinov2("base", 768, 12, 46.3),
    _dinov2("large", 1024, 24, 162.0),
    BackboneSpec(
        name="resnet50",
        repository="microsoft/resnet-50",
        architecture="resnet.ResNet50",
        sizes=range(32, _MAX_SIZE + 1, 32),
        descriptor_width=2048,
        map_width=2048,
        gflop=8.2,
        cpu_batch=4,
        # In bfloat16, these alone would take descriptors below a cosine of 0.999 to float32.
        float32_layers=("stem", "block0_0"),
    ),
    SIGLIP,
    _vgg(3, 30.9),
    _vgg(4, 39.3, stand_in="vgg16"),
    BackboneSpec(
        name="alexnet",
        repository=None,
        architecture="alexnet.AlexNet",
        interpolation="bilinear",
        descriptor_width=4096,
        map_width=256,
        gflop=1.4,
        cpu_batch=16,
        float32_layers=("conv1",),
    ),
)
# NetVLAD's, which is no backbone for regions.
VGG16_TRUNK = replace(
    _vgg(3, 30.7), name="vgg16 conv5_3", architecture="vgg.VggTrunk", descriptor_width=14 * 14 * 512
)
# What a recipe calls a network that is not in the table.
OWN = "custom"
BACKBONE_NAMES = ", ".join(spec.name for spec in SPECS)


def find_spec(name: str) -> BackboneSpec:
    """By its short name or its Hugging Face name."""
    for spec in SPECS:
        if name in (spec.name, spec.repository):
            return spec
    raise InputError(
        f"there is no backbone {name!r}; use one of {BACKBONE_NAMES}, "
        f"and give any file of your own with {option('weights', 'FILE')}"
    )


def has_taps(name: str) -> bool:
    return any(spec.has_taps for spec in SPECS if name in (spec.name, spec.repository))


def is_transformer(name: str) -> bool:
    return any(s.architecture == "vit.ViT" for s in SPECS if name in (s.name, s.repository))
