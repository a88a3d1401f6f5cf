"""The daemon's settings, under the key names of Codex's config.toml."""

from collections.abc import Mapping
from typing import Literal

import attrs

from treadle_core.settings import ApprovalPolicy, ReasoningSummary, Reviewer, SandboxMode


@attrs.frozen(kw_only=True)
class ProviderSettings:
    name: str | None = None
    base_url: str
    wire_api: Literal["responses", "chat", "anthropic"] = "responses"
    env_key: str | None = None
    experimental_bearer_token: str | None = attrs.field(default=None, repr=False)
    http_headers: Mapping[str, str] = attrs.field(factory=dict, repr=False)
    env_http_headers: Mapping[str, str] = attrs.field(factory=dict)
    query_params: Mapping[str, str] = attrs.field(factory=dict, repr=False)
    request_max_retries: int = 4
    stream_max_retries: int = 5
    stream_idle_timeout_ms: int = 300_000


@attrs.frozen(kw_only=True)
class McpServerSettings:
    command: str | None = None
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = attrs.field(factory=dict, repr=False)
    env_vars: tuple[str, ...] = ()
    cwd: str | None = None
    url: str | None = None
    bearer_token_env_var: str | None = None
    http_headers: Mapping[str, str] = attrs.field(factory=dict, repr=False)
    env_http_headers: Mapping[str, str] = attrs.field(factory=dict)
    enabled: bool = True
    required: bool = False
    startup_timeout_sec: float = 10
    tool_timeout_sec: float = 60
    enabled_tools: tuple[str, ...] | None = None
    disabled_tools: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class WorkspaceWriteSettings:
    writable_roots: tuple[str, ...] = ()
    network_access: bool = False
    exclude_slash_tmp: bool = False
    exclude_tmpdir_env_var: bool = False


@attrs.frozen(kw_only=True)
class AgentSettings:
    max_depth: int = 1
    max_threads: int = 6


@attrs.frozen(kw_only=True)
class Settings:
    model: str | None = None
    model_provider: str | None = None
    model_providers: Mapping[str, ProviderSettings] = attrs.field(factory=dict)
    model_reasoning_effort: str | None = None
    model_reasoning_summary: ReasoningSummary | None = None
    model_context_window: int | None = None
    model_auto_compact_token_limit: int | None = None
    model_max_output_tokens: int | None = None
    review_model: str | None = None
    developer_instructions: str | None = None
    project_doc_max_bytes: int = 32_768

    approval_policy: ApprovalPolicy = "on-request"
    approvals_reviewer: Reviewer = "user"
    sandbox_mode: SandboxMode = "read-only"
    sandbox_workspace_write: WorkspaceWriteSettings = WorkspaceWriteSettings()
    allow_login_shell: bool = True

    mcp_servers: Mapping[str, McpServerSettings] = attrs.field(factory=dict)
    agents: AgentSettings = AgentSettings()

    thread_unload_delay_secs: float = 1800
    max_loaded_threads: int = 20_000
    drain_timeout_secs: float = 60
    continue_after_restart: bool | None = None  # unset: on for `serve`, off for `app-server`

    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_file: str | None = None
    log_file_max_bytes: int = 16 * 2**20
