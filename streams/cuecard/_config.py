"""The server's settings. Flags beat `CUECARD_*` variables, which beat the TOML file."""

import difflib
import hashlib
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

import phonenumbers
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PrivateAttr,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, NoDecode, SettingsConfigDict, SettingsError

from cuecard._core.errors import StartupError
from cuecard._core.limits import Limits
from cuecard._core.secrets.vocabulary import KINDS, Kind
from cuecard._core.settings import PLACEHOLDER_USER_IDS, SessionSettings
from cuecard.models import Model

Role = Literal["publish", "read", "admin", "metrics"]
Platform = Literal["vapi", "retell", "elevenlabs"]
_Positive = Annotated[int, Field(ge=1)]
_Seconds = Annotated[float, Field(gt=0)]
_Names = Annotated[list[str], NoDecode]
_ExtensionName = Annotated[str, Field(pattern=r"^[A-Za-z]+$")]
_ExtensionValue = Annotated[str, Field(pattern=r"^[ -~]+$")]


class ApiKey(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    key: Annotated[SecretStr, Field(min_length=1)] | None = None
    sha256: Annotated[str, Field(pattern="^[0-9a-fA-F]{64}$")] | None = None
    tenant: Annotated[str, Field(min_length=1)] = "default"
    roles: frozenset[Role]

    @model_validator(mode="after")
    def _has_one_secret(self) -> Self:
        if (self.key is None) == (self.sha256 is None):
            raise ValueError("give either key or sha256")
        return self

    @property
    def hashed(self) -> str:
        if self.key is None:
            return (self.sha256 or "").lower()
        return hashlib.sha256(self.key.get_secret_value().encode()).hexdigest()


class Webhook(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    platform: Platform
    secret: Annotated[SecretStr, Field(min_length=1)]
    tenant: Annotated[str, Field(min_length=1)] = "default"
    region: str | None = None

    @field_validator("region")
    @classmethod
    def _has_phones(cls, region: str | None) -> str | None:
        if region is not None and region.upper() not in phonenumbers.SUPPORTED_REGIONS:
            raise ValueError("expected a country's ISO 3166 code, such as US or GB")
        return region and region.upper()


class Quota(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    events_per_s: _Positive | None = None
    live_sessions: Annotated[int, Field(ge=0)] | None = None
    streams: Annotated[int, Field(ge=0)] | None = None
    memories: Annotated[int, Field(ge=0)] | None = None


class Config(SessionSettings, Limits):
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    host: str = "127.0.0.1"
    """The address to listen on."""
    port: Annotated[int, Field(ge=1, le=65535)] = 8470
    """The port to listen on."""
    data_dir: Path = Path("cuecard-data")
    """Holds the SQLite file. On Kafka it holds copies of partitions, which can be rebuilt."""
    fsync: bool = False
    """Embedded: flush to disk before every acknowledgement, so that a power cut loses nothing either."""
    checkpoint_interval_s: _Seconds = 2
    """How often changed state is stored. Between checkpoints, the log holds the events."""
    after_timeout_ms: _Positive = 2000
    """How long a read waits for its `after` tokens before it answers 503."""
    closed_id_ttl_s: _Seconds = 86_400
    """How long a cleared session's id is kept, so that stragglers don't open it again."""
    retention_days: Annotated[float, Field(gt=0)] = 7
    """How long events and dead letters are kept, and erased bytes in Kafka if its brokers allow."""
    keep_calls_days: Annotated[float, Field(gt=0, le=36500)] | None = None
    """How long the [record of an ended call](calls.md) is kept. Unset, calls aren't recorded."""

    placeholder_user_ids: _Names = Field(default=list(PLACEHOLDER_USER_IDS))
    """Ids that telephony gives to withheld callers, in any letter case. An event with one names no user."""

    mask_secrets: Annotated[list[Kind], NoDecode] = Field(default=list(KINDS))
    """The kinds of secret to mask. `[]` masks none."""
    mask_patterns: list[re.Pattern[str]] = Field(default=[])
    """Regular expressions of your own, whose matches are masked too."""
    strict_masking: bool = False
    """Mask events before they are stored, so that the live history has no secrets either."""

    embedding_model: str = "all-MiniLM-L6-v2"
    """A hub name or a folder. All but the default model need the `sentence-transformers` extra."""
    embedding_threads: _Positive = min(4, os.cpu_count() or 1)
    """Threads that embed. Default: the cores, up to 4. During calls, new memories leave one free."""
    index_cache_mb: Annotated[float, Field(gt=0)] = 512
    """Memory for search indexes. The least recently used leave first, of the tenant with most."""
    models: list[Model] = Field(default=[])
    """The model chain, for summaries and fact extraction."""
    model_deadline_s: _Seconds = 30
    """The time that one summary or extraction may take, over all models."""

    max_queued_searches: _Positive = 500
    """Waiting searches for finals, at which ingest answers 429. Also the most queries of one tenant."""
    max_backlog_events: _Positive = 20_000
    """Records waiting to be written or folded, at which ingest answers 429."""
    max_lag_ms: _Positive = 500
    """How late the event loop, or a tenant's queue for it, may run before the busiest tenants get 429."""
    max_connections: _Positive = 10_000
    """Open connections, streams included. Past it, the one that has been idle longest is closed."""
    max_header_bytes: Annotated[int, Field(ge=1024)] = 128 * 1024
    """One request's URL and headers."""
    request_timeout_s: _Seconds = 120
    """The time that a request may take to arrive, or that its answer may lie unread."""

    api_keys: list[ApiKey] = Field(default=[])
    """With none, the server is one tenant, `default`. Read again on SIGHUP."""
    webhooks: list[Webhook] = Field(default=[])
    """The secrets of [hosted voice platforms](platforms/README.md), by tenant. Read again on SIGHUP."""
    quotas: dict[str, Quota] = Field(default={})
    """[Limits by tenant](tenants.md#quotas), with `"*"` for every tenant. Read again on SIGHUP."""
    allow_open: bool = False
    """Allow a server with no keys to listen beyond loopback."""
    allowed_origins: _Names = Field(default=[])
    """Web origins whose pages may call the API."""
    allowed_hosts: _Names = Field(default=[])
    """Host names, besides loopback's, that a server with no keys answers to."""
    session_token_ttl_s: _Seconds = 900
    """How long a browser's session token lasts."""

    broker: str | None = None
    """Kafka's bootstrap servers, as `host:port`, comma-separated. Unset, the server runs embedded."""
    topic_prefix: Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,100}$")] = "cuecard"
    """Starts every topic's name, and names the consumer group."""
    partitions: _Positive | None = None
    """For topics that are yet to be created. Unset: as the existing ones have, else 6."""
    replication_factor: _Positive | None = None
    """For topics that are yet to be created. Unset: the number of brokers, up to 3."""
    standby_replicas: Annotated[int, Field(ge=0)] = 1
    """Other workers that keep a copy of each partition on disk, ready to take over."""
    advertised_url: Annotated[str, Field(pattern=r"^https?://[^/\s]+$")] | None = None
    """Where other workers reach this one. Unset: `host` and `port`, or the machine's name for 0.0.0.0."""
    kafka_session_timeout_s: Annotated[float, Field(ge=2, le=300)] = 10
    """How long a silent worker keeps its partitions."""
    kafka_security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    """`PLAINTEXT`, `SSL`, `SASL_PLAINTEXT` or `SASL_SSL`."""
    kafka_sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] = "SCRAM-SHA-512"
    """`PLAIN`, `SCRAM-SHA-256`, `SCRAM-SHA-512` or `OAUTHBEARER`."""
    kafka_sasl_username: str | None = None
    """For the `SASL_*` protocols. With a token endpoint, the client id."""
    kafka_sasl_password: SecretStr | None = None
    """For the `SASL_*` protocols. With a token endpoint, the client secret."""
    kafka_oauth_token_url: str | None = None
    """For `OAUTHBEARER`: the token endpoint. It must be `https`, unless it is on loopback."""
    kafka_oauth_parameters: dict[str, str] = Field(default={})
    """What else the token endpoint wants, such as `scope` or `audience`."""
    kafka_oauth_extensions: dict[_ExtensionName, _ExtensionValue] = Field(default={})
    """Sent to the brokers with the token, such as Confluent Cloud's `logicalCluster`."""
    kafka_aws_region: Annotated[str, Field(pattern=r"^[a-z]+(-[a-z0-9]+)+$")] | None = None
    """For `OAUTHBEARER` on Amazon MSK: sign in with IAM, in this region. Needs the `msk` extra."""
    kafka_ssl_cafile: Path | None = None
    """The certificates to trust, as PEM. Unset: the system's."""
    kafka_ssl_certfile: Path | None = None
    """A client certificate, as PEM."""
    kafka_ssl_keyfile: Path | None = None
    """The client certificate's key."""

    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """`debug` traces each decision, without the words spoken."""
    log_format: Literal["auto", "json", "text"] = "auto"
    """`auto` is `text` on a terminal and `json` elsewhere."""
    trace_session: str | None = None
    """Trace this one session's decisions, whatever the level."""

    _source: tuple[Path | None, dict[str, Any]] = PrivateAttr(default=(None, {}))

    @property
    def file(self) -> Path | None:
        return self._source[0]

    @field_validator(
        "allowed_origins", "allowed_hosts", "placeholder_user_ids", "mask_secrets", mode="before"
    )
    @classmethod
    def _split(cls, value: Any) -> Any:
        """In a variable, a list of names may be JSON or comma-separated."""
        if not isinstance(value, str):
            return value
        return [name for part in value.strip("[] ").split(",") if (name := part.strip("\"' "))]

    @field_validator("log_level", "log_format", mode="before")
    @classmethod
    def _lower(cls, value: Any) -> Any:
        return value.lower() if isinstance(value, str) else value

    @field_validator("api_keys")
    @classmethod
    def _are_distinct(cls, keys: list[ApiKey]) -> list[ApiKey]:
        if len({key.hashed for key in keys}) < len(keys):
            raise ValueError("the same key is listed twice")
        return keys

    @model_validator(mode="after")
    def _webhooks_are_safe(self) -> Self:
        if self.webhooks and not self.api_keys:
            raise ValueError("webhooks need api_keys too, or whoever can reach them could read every session")
        if len({hook.secret for hook in self.webhooks}) < len({(h.secret, h.tenant) for h in self.webhooks}):
            raise ValueError("webhooks: two tenants have the same secret")
        return self

    @field_validator("kafka_oauth_token_url")
    @classmethod
    def _hides_the_secret(cls, url: str | None) -> str | None:
        if url is not None:
            parts = urlsplit(url)
            local = parts.scheme == "http" and parts.hostname in ("localhost", "127.0.0.1", "::1")
            if not (local or (parts.scheme == "https" and parts.hostname)) or parts.username:
                raise ValueError("expected an https URL with no login in it")
        return url

    @model_validator(mode="after")
    def _has_sasl_login(self) -> Self:
        sasl = "SASL" in self.kafka_security_protocol
        token_sources = bool(self.kafka_oauth_token_url) + bool(self.kafka_aws_region)
        if sasl and self.kafka_sasl_mechanism == "OAUTHBEARER":
            if token_sources != 1:
                raise ValueError("OAUTHBEARER needs either kafka_oauth_token_url or kafka_aws_region")
        elif token_sources:
            raise ValueError(
                "kafka_oauth_token_url and kafka_aws_region need a SASL_* kafka_security_protocol, "
                "and OAUTHBEARER as kafka_sasl_mechanism"
            )
        if sasl and not self.kafka_aws_region and not (self.kafka_sasl_username and self.kafka_sasl_password):
            raise ValueError(
                f"{self.kafka_security_protocol} needs kafka_sasl_username and kafka_sasl_password"
            )
        return self


class _Variables(Config, BaseSettings):
    model_config = SettingsConfigDict(env_prefix="CUECARD_", env_ignore_empty=True)


def load_config(file: Path | None = None, **flags: Any) -> Config:
    try:
        variables = EnvSettingsSource(_Variables)()
    except SettingsError as error:
        raise StartupError(f"{error}: in a CUECARD_* variable, a list or table is written as JSON") from None
    given = {name: value for name, value in flags.items() if value is not None}
    try:
        config = Config.model_validate((_read_toml(file) if file else {}) | variables | given)
    except ValidationError as error:
        raise StartupError("bad settings: " + "; ".join(map(_explain, error.errors()))) from None
    if file:
        config._source = (file.absolute(), given)
    return config


def reloaded(config: Config) -> Config:
    """From its file as that is now, with the same flags."""
    file, flags = config._source
    if file is None:
        raise StartupError("the server was started without a settings file")
    return load_config(file, **flags)


def as_config(given: object) -> Config:
    """From settings by name, a TOML file, or nothing."""
    if isinstance(given, Config):
        return given
    return (
        load_config(**given)
        if isinstance(given, Mapping)
        else load_config(Path(str(given)) if given else None)
    )


def _read_toml(file: Path) -> dict[str, Any]:
    try:
        raw = file.read_bytes()
        text = raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        return {name.lower(): value for name, value in tomllib.loads(text).items()}
    except OSError as error:
        raise StartupError(f"can't read {file}: {error.strerror}") from None
    except (UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise StartupError(f"{file} is not valid UTF-8 TOML: {error}") from None


def _explain(error: Any) -> str:
    name = ".".join(map(str, error["loc"]))
    if error["type"] != "extra_forbidden":
        return f"{name}: {error['msg']}".removeprefix(": ").replace("Value error, ", "")
    tables: dict[str, type[BaseModel]] = {"quotas": Quota, "webhooks": Webhook}
    known = [*Config.model_fields, *tables.get(error["loc"][0], Config).model_fields]
    near = difflib.get_close_matches(str(error["loc"][-1]), known, 1)
    if near and near[0] == error["loc"][-1]:
        return f"{name}: move this setting above the file's first [table]"
    return f"{name}: no such setting" + (f" (did you mean {near[0]}?)" if near else "")
