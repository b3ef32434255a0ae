"""Building a model from its name."""

from kurabe.core.errors import KurabeError, suggest
from kurabe.core.registry import Registry
from kurabe.models.base import Model, ModelSettings

SOURCES = Registry(
    "model source",
    {
        "hf": "kurabe.models.local.model:hf_model",
        "vllm": "kurabe.models.local.model:VllmModel",
        "ollama": "kurabe.models.remote.ollama:OllamaModel",
        "openai": "kurabe.models.remote.openai:OpenAIModel",
        "anthropic": "kurabe.models.remote.anthropic:AnthropicModel",
        "python": "kurabe.models.function:build",
        "human": "kurabe.models.human:HumanModel",
    },
)


def build_model(name: str, settings: ModelSettings) -> Model:
    """The model that `SOURCE:NAME` stands for. Nothing is loaded or contacted yet."""
    source, _, target = name.partition(":")
    if source not in SOURCES and name.lower().startswith(("http://", "https://")):
        from kurabe.models.remote.deployed import DeployedModel

        return DeployedModel(name, settings)
    if source not in SOURCES:
        hint = suggest(source, SOURCES.names()) if target else f"Try hf:{name} or openai:{name}."
        raise KurabeError(f"The model {source!r} does not start with a known source. {hint}")
    build = SOURCES[source]
    if isinstance(build, type):
        model: Model = build(name, settings)
    elif target:
        model = build(name, target, settings)
    else:
        raise KurabeError(f"Name the model after its source, as in {source}:NAME.")
    return model
