from tests.support.api import Api, started


def test_a_key_is_told_its_tenant_and_roles(keyed_server):
    def asked(key):
        return Api(keyed_server.url, key).request("GET", "/v1/key")

    assert asked("publish").json() == {"tenant": "acme", "roles": ["publish"]}
    assert asked("rival").json() == {"tenant": "acme/x", "roles": ["admin", "publish", "read"]}
    call = Api(keyed_server.url, "acme").call().send(started())
    token = call.api.ok("POST", f"{call.path}/tokens")["token"]
    assert [asked(key).status_code for key in (None, "wrong", token)] == [401, 401, 403]
