import pytest

from tests.support.servers import Server

ALL = ["publish", "read", "admin"]


@pytest.fixture(scope="session")
def keyed_server(tmp_path_factory):
    """A key's name tells its roles. Two tenants have names that run together if ids are joined naively."""
    keys = [{"key": role, "tenant": "acme", "roles": [role]} for role in ALL]
    keys += [
        {"key": "acme", "tenant": "acme", "roles": ALL},
        {"key": "rival", "tenant": "acme/x", "roles": ALL},
    ]
    hashed = "2bb80d537b1da3e38bd30361aa855686bde0eacd7162fef6a25fe97bf527a25b"  # of "secret"
    keys.append({"sha256": hashed, "tenant": "acme", "roles": ["read"]})
    folder = tmp_path_factory.mktemp("keyed") / "data"
    with Server(folder, api_keys=keys, allowed_origins="https://shop.example", keep_calls_days=1) as server:
        yield server
