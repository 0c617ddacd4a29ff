from tests.support.api import Api, started


def test_a_key_is_told_its_tenant_and_roles(keyed_server):
    def asked(key):
        return Api(keyed_server.url, key).request("GET", "/v1/key")

    assert asked("publish").json() == {"tenant": "acme", "roles": ["publish"]}
    assert asked("rival").json() == {"tenant": "acme/x", "roles": ["admin", "publish", "read"]}
    call = Api(keyed_server.url, "acme").call().send(started())
    token = call.api.ok("POST", f"{call.path}/tokens")["token"]
    assert [asked(key).status_code for key in (None, "wrong", token)] == [401, 401, 403]


def test_an_edit_needs_admin_and_a_profile_needs_read(keyed_server):
    def statuses(method, path):
        apis = (Api(keyed_server.url, role) for role in ("publish", "read", "admin"))
        return [api.request(method, path, json={"pinned": True}).status_code for api in apis]

    assert statuses("GET", "/v1/users/nobody/profile") == [403, 200, 403]
    for owner in ("users/nobody", "projects/none", "global"):
        assert statuses("PATCH", f"/v1/{owner}/memories/none") == [403, 403, 404]
