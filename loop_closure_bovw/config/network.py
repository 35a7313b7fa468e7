"""Parameters of the pretrained network."""

from dataclasses import dataclass

from .declare import parameter


@dataclass(frozen=True, kw_only=True)
class NetworkConfig:
    """Network"""

    deep_model: str = parameter(
        "",
        "A network that also finds loops at night and in other seasons: a name on the Hugging Face "
        "hub, such as facebook/dinov2-small, or a folder that holds the model. Empty is off.",
    )
    deep_provider: str = parameter(
        "cpu", "The ONNX Runtime execution provider that runs the network, such as cpu or cuda."
    )
