"""Who is calling, and from where."""

import hashlib
import ipaddress
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import get_args
from urllib.parse import urlsplit

import jwt

from cuecard._config import Config, Platform, Role, Webhook
from cuecard._core.errors import Forbidden, Unauthorized
from cuecard._core.events import DEFAULT_TENANT, Custom, Event, Page

_TOKEN_PREFIX = "cuecard-session."


@dataclass(frozen=True, slots=True)
class Caller:
    tenant: str
    roles: frozenset[Role]
    session_id: str | None = None
    """Set for a browser, which may only tell this one session about its page."""
    incarnation: str | None = None
    expires: float = math.inf

    def need(self, role: Role) -> "Caller":
        if role not in self.roles:
            holder = "a session token" if self.session_id else "this API key"
            raise Forbidden(f"this needs the role `{role}`, which {holder} does not have")
        return self

    def permit(self, event: Event) -> None:
        """For a browser's events."""
        if event.session_id != self.session_id:
            raise Forbidden("the session token is for another session")
        if not isinstance(event, Page | Custom) or event.user_id is not None:
            raise Forbidden("a session token may only publish page and custom events, without user_id")


_ANYONE = Caller(DEFAULT_TENANT, frozenset(get_args(Role)))
_WEBHOOK_ROLES = frozenset[Role]({"publish", "read"})


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Access:
    def __init__(self, config: Config, secret: bytes) -> None:
        self._config = config
        self._secret = secret
        self.use_keys(config)
        self.origins = [origin.rstrip("/").lower() for origin in config.allowed_origins]
        self._hosts = {host.lower() for host in config.allowed_hosts}
        self._last_good_host: str | None = None

    def use_keys(self, config: Config) -> None:
        keys, self._webhooks = config.api_keys, config.webhooks
        self._keys = {key.hashed: Caller(key.tenant, key.roles) for key in keys}
        self._tenants = {key.tenant for key in keys}

    @property
    def has_keys(self) -> bool:
        return bool(self._keys)

    def shows_totals_to(self, caller: Caller) -> bool:
        """Whether a key sees the worker's metrics, which add up every tenant's.

        A `read` key does if there is no other tenant. Until a key has the role `metrics`, so does a tenant
        that can store nothing, which is how Prometheus was set up before there was that role.
        """
        if "metrics" in caller.roles:
            return True
        keys = [*self._keys.values(), *(Caller(hook.tenant, _WEBHOOK_ROLES) for hook in self._webhooks)]
        is_scraper = not any(
            "metrics" in key.roles or (key.tenant == caller.tenant and key.roles - {"read"}) for key in keys
        )
        return is_scraper or all(key.tenant == caller.tenant or key.roles <= {"metrics"} for key in keys)

    def check_source(self, host: str, origin: str | None) -> None:
        """With no keys, this is all that keeps a web page from using a visitor's local server."""
        if self._keys:
            return
        if host != self._last_good_host and (self._hosts or is_loopback(self._config.host)):
            name = _host_name(host)
            if not is_loopback(name) and name not in self._hosts:
                raise Forbidden(
                    "this server has no API keys, so it only answers to loopback and allowed_hosts"
                )
            self._last_good_host = host
        self._check_origin(host, origin)

    def identify(self, headers: Mapping[str, str]) -> Caller:
        scheme, _, secret = headers.get("authorization", "").partition(" ")
        secret = secret.strip() if scheme.lower() == "bearer" else ""
        if secret.startswith(_TOKEN_PREFIX):
            caller = self._read_token(secret.removeprefix(_TOKEN_PREFIX))
            self._check_origin(headers.get("host", ""), headers.get("origin"))
            return caller
        if not self._keys:
            return _ANYONE
        # Looking up a hash tells a timing attack nothing about the key.
        if known := self._keys.get(hashlib.sha256(secret.encode("latin-1")).hexdigest()):
            return known
        raise Unauthorized(
            "the API key is wrong" if secret else "send an API key as `Authorization: Bearer KEY`"
        )

    def identify_socket(self, headers: Mapping[str, str]) -> Caller:
        """CORS doesn't apply to a WebSocket, so its origin is checked whatever the key."""
        host, origin = headers.get("host", ""), headers.get("origin")
        self.check_source(host, origin)
        self._check_origin(host, origin)
        return self.identify(headers)

    def webhook(self, platform: Platform, tenant: str, proves: Callable[[str], bool]) -> Webhook:
        """The URL names the tenant, so that a body is never hashed with every tenant's secret."""
        for hook in self._webhooks:
            if (hook.platform, hook.tenant) == (platform, tenant) and proves(hook.secret.get_secret_value()):
                return hook
        raise Unauthorized(f"the secret or signature fits none of this tenant's {platform} `webhooks`")

    def issue_token(self, tenant: str, session_id: str, incarnation: str) -> tuple[str, int]:
        expires = int(time.time() + self._config.session_token_ttl_s) + 1
        claims = {"tenant": tenant, "sub": session_id, "life": incarnation, "exp": expires}
        return _TOKEN_PREFIX + jwt.encode(claims, self._secret, "HS256"), expires

    def _read_token(self, token: str) -> Caller:
        try:
            claims = jwt.decode(
                token, self._secret, ["HS256"], options={"require": ["exp", "sub", "tenant", "life"]}
            )
        except jwt.ExpiredSignatureError:
            raise Unauthorized("the session token has expired") from None
        except jwt.InvalidTokenError:
            raise Unauthorized("the session token is not valid") from None
        if self._keys and claims["tenant"] not in self._tenants:
            raise Unauthorized("the session token's tenant has no API key any more")
        return Caller(claims["tenant"], frozenset(), claims["sub"], claims["life"], claims["exp"])

    def _check_origin(self, host: str, origin: str | None) -> None:
        if origin is None or origin.lower() in self.origins or "*" in self.origins:
            return
        if origin.lower().partition("://")[2] != host.lower():
            raise Forbidden("this origin is not in allowed_origins")


def _host_name(host: str) -> str:
    try:
        return "" if "@" in host or "/" in host else urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
