"""What answers each kind of request, on the partition that it is for."""

from cuecard._calls import listing as call_listing
from cuecard._calls import reading, reports
from cuecard._calls.requests import KeepReport, ListCalls, ListRemembered, ReadCall, ReadRecordedFacts
from cuecard._core.secrets.masking import Masker
from cuecard._log.requests import AwaitOffsets
from cuecard._memory import collections, editing, erasure, listing, merging, rewriting, trials, writes
from cuecard._memory.search import LoadIndex, MemorySearch, ReadProfile, SearchOwner
from cuecard._partition.dead_letters import ListDeadLetters, list_dead_letters
from cuecard._partition.partition import Partition
from cuecard._partition.past_calls import RememberCall, remember_call
from cuecard._sessions import cards, reads, requests
from cuecard._sessions.census import FindSessions, find_sessions
from cuecard._sessions.reading_ahead import ReadAhead, read_ahead_here
from cuecard._sessions.redaction import Redact, redact
from cuecard._sessions.standing import ReadStanding, read_standing
from cuecard._sessions.why_not import ReadLiveFacts, read_live_facts
from cuecard._worker.memory_quota import CountAdded, CountMemories, count_added_here
from cuecard._worker.router import Handlers
from cuecard._worker.runtime import Runtime


def handlers(runtime: Runtime, search: MemorySearch, masker: Masker) -> Handlers:
    return {
        requests.ReadCard: lambda r, p: cards.read_card(r, p.sessions, search),
        requests.ReadHistory: lambda r, p: reads.read_history(r, p.sessions),
        requests.ReadState: lambda r, p: reads.read_state(r, p.sessions),
        requests.ReadAsParent: lambda r, p: reads.read_as_parent(r, p.sessions),
        requests.NoteUse: lambda r, p: reads.note_use(r, p.sessions),
        requests.RememberNote: lambda r, p: reads.remember_note(r, p.sessions, search.router),
        requests.ForgetTopic: lambda r, p: reads.forget_topic(r, p.sessions),
        Redact: lambda r, p: redact(r, p.sessions),
        ReadAhead: lambda r, p: read_ahead_here(r, p.sessions),
        ReadStanding: lambda r, p: read_standing(r, p.sessions),
        FindSessions: lambda r, p: find_sessions(r, p.sessions),
        CountMemories: lambda r, p: p.memories.census.count(r.tenant),
        CountAdded: lambda r, p: count_added_here(r, p.memories),
        requests.AwaitNews: lambda r, p: reads.await_news(r, p.sessions),
        requests.ListSessions: lambda r, p: reads.list_sessions(r, p.sessions),
        SearchOwner: lambda r, p: search.search_here(r, p.memories, p.reembedding),
        ReadProfile: lambda r, p: search.profile_here(r, p.memories),
        ReadLiveFacts: lambda r, p: read_live_facts(r, p.sessions),
        trials.FindMemory: lambda r, p: trials.find_here(r, p.memories),
        trials.TryMemory: lambda r, p: trials.try_here(r, p.memories, search),
        LoadIndex: lambda r, p: search.load_here(r, p.memories),
        writes.WriteMemories: lambda r, p: writes.write_here(r, p.memories, search.embeddings, runtime),
        writes.CountReplaced: lambda r, p: writes.count_replaced_here(r, p.memories),
        editing.EditMemory: lambda r, p: editing.edit_here(r, p.memories, search.embeddings, runtime, masker),
        collections.ChangeCollection: lambda r, p: collections.change_here(
            r, p.memories, search.embeddings, runtime
        ),
        collections.CountCollections: lambda r, p: collections.count_here(r, p.memories),
        collections.DescribeCollections: lambda r, p: collections.describe_here(r, p.memories),
        collections.ListCollection: lambda r, p: collections.list_here(r, p.memories),
        RememberCall: remember_call,
        ListCalls: lambda r, p: call_listing.list_calls(r, p.sessions),
        ReadCall: lambda r, p: reading.read_call(r, p.sessions),
        ReadRecordedFacts: lambda r, p: reading.read_recorded_facts(r, p.sessions),
        ListRemembered: lambda r, p: reading.list_remembered(r, p.memories),
        KeepReport: lambda r, p: _keep_report(r, p, runtime),
        listing.ListMemories: lambda r, p: listing.list_memories(r, p.memories),
        listing.ReadMarkdown: lambda r, p: listing.read_markdown(r, p.memories, masker),
        rewriting.FindForgotten: lambda r, p: rewriting.find_forgotten(r, p.memories),
        rewriting.FindUnmasked: lambda r, p: rewriting.find_unmasked(r, p.memories, masker),
        listing.KnownFacts: lambda r, p: listing.known_facts(r, p.memories),
        listing.ListOwners: lambda r, p: listing.list_owners(r, p.memories),
        merging.OldestMemories: lambda r, p: merging.oldest_memories(r, p.memories),
        merging.Settle: lambda r, p: _settle(p, runtime),
        erasure.MemoriesAdded: lambda r, p: reads.memories_added(r, p.sessions),
        erasure.KnowsSession: lambda r, p: p.knows_session(r),
        erasure.FindErased: lambda r, p: erasure.find_erased(r, p.rows),
        erasure.ShareGlobals: lambda r, p: runtime.share_globals(p.number),
        erasure.SyncGlobals: lambda r, p: runtime.sync_globals(),
        AwaitOffsets: lambda r, p: p.await_offsets(r),
        ListDeadLetters: lambda r, p: list_dead_letters(r, p.rows, runtime),
    }


async def _settle(partition: Partition, runtime: Runtime) -> None:
    await partition.progress.wait_for_offsets({}, latest=True)
    await runtime.ownership.checkpoint_now(partition)


async def _keep_report(request: KeepReport, partition: Partition, runtime: Runtime) -> None:
    await reports.keep_report(request, partition.sessions)
    await runtime.ownership.checkpoint_now(partition)
