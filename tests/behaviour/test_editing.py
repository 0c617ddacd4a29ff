"""An operator looks at what a caller's next greeting will show, and puts it right."""

import pytest

from cuecard import Client
from tests.support.api import said, started, unique

ASKED = "Are you allergic to penicillin?"
TURNS = [
    ("assistant", "Hello, how can I help?"),
    ("user", "I live in Leeds, on Mill Road."),
    ("assistant", ASKED),
    ("user", "Yes."),
    ("user", "When do you open?"),
]


class Caller:
    """Has had one call."""

    def __init__(self, api):
        self.api, self.id, self.session = api, unique("ada"), unique("call")
        self.path = f"/v1/users/{self.id}"
        self.tell()

    def tell(self, session=None):
        turns = [{"role": role, "content": text, "at": "2026-03-02T10:00:00Z"} for role, text in TURNS]
        call = {"session_id": session or self.session, "user_id": self.id, "turns": turns}
        self.api.ok("POST", "/v1/calls", json=call)

    def memory(self, words):
        [found] = [memory for memory in self.api.memories(self.id) if words in memory["text"]]
        return found

    def edit(self, words, **change):
        return self.api.ok("PATCH", f"{self.path}/memories/{self.memory(words)['id']}", json=change)

    def profile(self, **query):
        return self.api.ok("GET", f"{self.path}/profile", params=query)

    def call(self, *events, **start):
        return self.api.call(user_id=self.id).send(started(**start), *events)


@pytest.fixture
def ada(api):
    return Caller(api)


def test_the_profile_is_the_next_greetings_card(api, ada):
    api.remember({"text": "Has the gold plan", "feature": "billing", "pinned": True}, user_id=ada.id)
    facts = [{"key": f"pet{n}", "text": f"Owns a tortoise, number {n} of the herd"} for n in range(30)]
    api.remember(*facts, user_id=ada.id)
    shown = {feature: ada.profile(feature=feature) for feature in ("billing", "repairs")}

    assert ada.id not in str(api.ok("GET", "/v1/sessions"))
    for feature, profile in shown.items():
        assert profile["text"] == ada.call(feature=feature).card()["text"]
        assert "\n   ".join(["Caller Profile:", *profile["lines"]]) + "\n\n" in profile["text"]
        assert profile["lines"][-1].endswith("more left out)")
        assert ("gold plan" in profile["text"]) == (feature == "billing")


@pytest.mark.parametrize("user", ["stranger", "anonymous"])
def test_a_stranger_and_a_shared_id_have_no_profile(api, user):
    if user == "anonymous":
        api.request("POST", "/v1/memories", json=[{"user_id": user, "text": "Has a dog", "pinned": True}])
    assert api.ok("GET", f"/v1/users/{user}/profile")["lines"] == []
    api.ok("DELETE", f"/v1/users/{user}")


def test_an_edit_changes_only_the_words_and_goes_with_its_call(api, ada):
    before, order = ada.memory("Leeds"), [memory["id"] for memory in api.memories(ada.id)]
    edited = ada.edit("Leeds", text="I live in a houseboat at York.")

    assert edited == ada.memory("York") == before | {"text": "I live in a houseboat at York."}
    assert [memory["id"] for memory in api.memories(ada.id)] == order
    assert api.search("barge canal", user_id=ada.id, threshold=0.25)[0] == edited["text"]
    card = ada.call(said("Where do I live, again?")).card()["text"]
    assert "York" in card and "Leeds" not in card
    api.ok("DELETE", f"/v1/sessions/{ada.session}")
    assert api.memories(ada.id) == []


def test_an_edited_question_leaves_its_reply_too(api, ada):
    assert ada.memory("Yes.")["reply_to"] == ASKED
    ada.edit(ASKED, text="Are you allergic to aspirin?")
    card = ada.call(said("What am I allergic to?")).card()["text"]
    assert "aspirin" in card and "penicillin" not in card + str(api.memories(ada.id))


def test_only_another_call_brings_the_old_words_back(api, ada):
    ada.edit("Leeds", text="I live in York.")
    ada.edit(ASKED, text="Are you allergic to aspirin?")
    edited = api.memories(ada.id)
    ada.tell()
    assert [(m["text"], m["reply_to"]) for m in sorted(api.memories(ada.id), key=lambda m: m["id"])] == [
        (m["text"], m["reply_to"]) for m in sorted(edited, key=lambda m: m["id"])
    ]
    ada.tell(unique("call"))
    assert {"I live in York.", TURNS[1][1]} <= set(api.texts(ada.id))


def test_a_secret_typed_into_a_calls_memory_is_masked(api, ada):
    edited = ada.edit("Leeds", text="I live in York, and my card is 4111 1111 1111 1111.", pinned=True)
    profile = ada.profile()["text"]
    assert "York" in profile and "4111 1111" not in profile + str(edited) + str(api.memories(ada.id))


def test_any_turn_can_be_pinned_and_unpinned(api, ada):
    unpinned = ada.profile()
    for text in api.texts(ada.id):
        assert ada.edit(text, pinned=True)["pinned"]
        first = ada.profile()["lines"][0]
        assert first.startswith("Pinned:") and text in first
        assert not ada.edit(text, pinned=False)["pinned"]
    assert ada.profile() == unpinned


def test_each_change_shows_on_the_next_card(api, ada):
    live = ada.call(said("Where should the courier leave my parcels?"))

    def shown(part):
        cards = live.card(), ada.call(said("Where should the courier leave my parcels?")).card()
        [answer] = {part in card["text"] for card in cards}
        return answer

    assert not shown("side door")
    api.remember("The courier leaves parcels at the side door", "Prefers Welsh", user_id=ada.id)
    assert shown("side door") and not shown("Welsh")
    ada.edit("side door", text="The courier leaves parcels in the porch")
    assert shown("porch") and not shown("side door")
    ada.edit("Welsh", pinned=True)
    assert shown("Pinned: Prefers Welsh")
    ada.edit("Welsh", text="Prefers Irish")
    assert shown("Pinned: Prefers Irish") and not shown("Welsh")
    ada.edit("Irish", pinned=False)
    assert not shown("Irish")
    api.ok("DELETE", f"{ada.path}/memories/{ada.memory('porch')['id']}")
    assert not shown("porch")
    api.remember("The courier may leave parcels in the shed", user_id=(guest := unique("guest")))
    api.ok("POST", f"/v1/users/{guest}/merge", json={"into": ada.id})
    assert shown("shed")


def test_a_projects_and_a_global_change_reach_live_cards(api):
    project, id = unique("project"), unique("rule")
    live = api.call().send(started(project_id=project), said("When does the zeppelin hangar open?"))
    live.card()
    api.remember({"id": id, "text": "The zeppelin hangar opens at nine"}, project_id=project)
    assert "The zeppelin hangar opens at nine" in live.recalled()
    api.ok(
        "PATCH", f"/v1/projects/{project}/memories/{id}", json={"text": "The zeppelin hangar opens at ten"}
    )
    assert "at ten" in (card := live.card()["text"]) and "at nine" not in card

    api.remember({"id": id, "text": "Zeppelin hangar tours open in May"}, scope="global")
    live = api.call().send(said("When does the zeppelin hangar open?"))
    assert "in May" in live.card()["text"]
    api.ok("PATCH", f"/v1/global/memories/{id}", json={"text": "Zeppelin hangar tours open in June"})
    assert "in June" in (card := live.card()["text"]) and "in May" not in card
    api.ok("DELETE", f"/v1/global/memories/{id}")


def test_a_bad_edit_is_refused_with_its_cause(api):
    user = unique("ada")
    gone = {"id": "gone", "text": "Away", "expires_at": "2020-01-01T00:00:00Z"}
    api.remember({"id": "dog", "text": "Has a dog"}, gone, user_id=user)
    api.ok("PUT", "/v1/collections/kb", params={"user_id": user}, json=[{"id": "1", "text": "Open at nine"}])
    held = api.memories(user)
    for id, change, status, cause in [
        ("cat", {"pinned": True}, 404, "no such memory"),
        ("gone", {"text": "Back"}, 404, "no such memory"),
        ("kb:1", {"text": "Open at ten"}, 409, "collection kb"),
        ("dog", {"txet": "Has a cat"}, 422, "give text or pinned"),
        ("dog", {"text": " "}, 422, "blank"),
        ("dog", {"text": "Has a cat", "dry_run": True}, 422, "no dry run"),
        ("dog", {"text": "woof " * 4000}, 413, "max_memory_bytes"),
    ]:
        answer = api.request("PATCH", f"/v1/users/{user}/memories/{id}", json=change)
        assert answer.status_code == status and cause in answer.json()["detail"]
    assert api.memories(user) == held


def test_a_collection_tells_its_files_and_its_last_sync(api):
    owner = {"user_id": unique("ada")}
    entries = [
        {"text": f"Rule {n}", "origin": {"file": file}} for n, file in enumerate(["b.md", "a.md", "b.md"])
    ]

    def synced(entries, **query):
        api.ok("PUT", "/v1/collections/kb", params=owner | query, json=entries)
        [listed] = api.ok("GET", "/v1/collections", params=owner)["collections"]
        return listed

    first = synced([*entries, {"text": "From no file"}])
    assert first["files"] == [{"name": "a.md", "memories": 1}, {"name": "b.md", "memories": 2}]
    assert (first["memories"], first["file_count"]) == (4, 2)
    assert synced(entries[:1], dry_run=True) == first
    smaller = synced(entries[:1])
    assert smaller["files"] == [{"name": "b.md", "memories": 1}]
    assert first["synced_at"] < smaller["synced_at"] < synced(entries[:1])["synced_at"]


async def test_a_clients_sync_that_changes_nothing_counts(api, server):
    user, times = unique("ada"), []
    async with Client(server.url) as client:
        for _ in range(2):
            await client.collections.sync("kb", [{"text": "Open at nine"}], user_id=user)
            times.append(api.ok("GET", "/v1/collections", params={"user_id": user})["collections"][0])
    assert times[0]["synced_at"] < times[1]["synced_at"]


def test_forgetting_what_an_edit_added_keeps_the_rest(api, ada):
    ada.edit("Leeds", text=f"{TURNS[1][1]} I keep ferrets.")
    ada.call().tool("forget", about="ferrets")
    assert ada.memory("Leeds")["text"] == TURNS[1][1]
