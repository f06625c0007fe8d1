"""The ways to connect an agent, each with a small program. Tests run these programs exactly as they are shown."""

from dataclasses import dataclass
from typing import Literal

from django.template.loader import render_to_string
from django.utils.translation import gettext_lazy as _

_EXPORTER = "opentelemetry-sdk opentelemetry-exporter-otlp-proto-http"
_NODE_EXPORTER = "@opentelemetry/api @opentelemetry/sdk-trace-node @opentelemetry/exporter-trace-otlp-http"


@dataclass(frozen=True)
class Framework:
    # Its program is in `templates/setup/lines/`, under this name.
    name: str
    label: object
    sends_with: Literal["sdk", "adapter", "spans"]
    packages: str
    # The variable that its model's client reads.
    model_key: str = "OPENAI_API_KEY"
    in_node: bool = False

    @property
    def install(self) -> str:
        return f"{'npm' if self.in_node else 'pip'} install {self.packages}"

    @property
    def file(self) -> str:
        return "first_turn.mjs" if self.in_node else "first_turn.py"

    @property
    def run(self) -> str:
        return f"{'node' if self.in_node else 'python'} {self.file}"

    def program(self, base_url: str) -> str:
        return render_to_string(f"setup/lines/{self.name}.txt", {"base_url": base_url}).strip()

    def script(self, base_url: str) -> str:
        """What to paste into a terminal."""
        return f"{self.install}\ncat > {self.file} <<'END'\n{self.program(base_url)}\nEND\n{self.run}"


_ALL = (
    Framework("sdk", _("No framework"), "sdk", "niadra", model_key=""),
    Framework("langgraph", "LangGraph", "adapter", "'niadra[langgraph]' langchain-openai"),
    Framework("langchain", "LangChain", "adapter", "'niadra[langchain]' langchain langchain-openai"),
    Framework("openai_agents", "OpenAI Agents", "adapter", "'niadra[openai-agents]'"),
    Framework(
        "openai", "OpenAI", "spans", f"{_EXPORTER} opentelemetry-instrumentation-openai-v2 openai httpx"
    ),
    Framework(
        "openinference",
        "OpenInference",
        "spans",
        f"{_EXPORTER} openinference-instrumentation-langchain langchain langchain-openai",
    ),
    Framework("openllmetry", "OpenLLMetry", "spans", "traceloop-sdk openai"),
    Framework("pydantic_ai", "Pydantic AI", "spans", f"{_EXPORTER} 'pydantic-ai-slim[openai]'"),
    Framework("google_adk", "Google ADK", "spans", f"{_EXPORTER} google-adk", model_key="GOOGLE_API_KEY"),
    Framework(
        "vercel_6", "Vercel AI SDK 6", "spans", f"{_NODE_EXPORTER} ai@6 @ai-sdk/openai@3", in_node=True
    ),
    Framework(
        "vercel_7",
        "Vercel AI SDK 7",
        "spans",
        f"{_NODE_EXPORTER} ai@7 @ai-sdk/openai@4 @ai-sdk/otel",
        in_node=True,
    ),
)
FRAMEWORKS = {framework.name: framework for framework in _ALL}
