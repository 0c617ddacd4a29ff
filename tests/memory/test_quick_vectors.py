import asyncio

import pytest

from cuecard._log.shares import Shares
from cuecard._memory.embedding_queue import EmbeddingQueue
from cuecard._memory.quick_vectors import QuickVectors
from cuecard._search.embedders import DEFAULT_MODEL, load_embedder
from cuecard._telemetry.metrics import Metrics

WORDS = "my flight to lisbon was cancelled"


@pytest.fixture
def queue():
    yield (queue := EmbeddingQueue(load_embedder(DEFAULT_MODEL), 1, Shares(Metrics())))
    queue.close()


async def learnt(quick, text, tenant):
    async with asyncio.timeout(60):
        while (vector := quick.vector(text, tenant)) is None:
            await asyncio.sleep(0.01)
    return vector


async def test_words_are_learnt_in_the_background_for_the_tenant_that_said_them(queue):
    quick = QuickVectors(queue)
    assert quick.vector(WORDS, "a") is None
    vector = await learnt(quick, WORDS, "a")
    same, other = queue.embedder.embed([WORDS, "the dog needs a walk"])
    assert vector @ same > 0.7 > 0.2 > vector @ other
    assert len(quick) == 6

    assert quick.vector(WORDS, "b", partly=True) is None
    assert (await learnt(quick, WORDS, "b") == vector).all()
    assert quick.vector(f"{WORDS} yesterday \ud800", "a") is None
    assert (quick.vector(f"{WORDS} yesterday", "a", partly=True) == vector).all()


async def test_the_common_words_of_a_sentence_do_not_stand_for_it(queue):
    quick = QuickVectors(queue)
    await learnt(quick, "can you tell me what is my", "a")
    assert quick.vector("what is my preferred spot aboard airplanes", "a", partly=True) is None
    assert quick.vector("can you tell me what my veterinarian scheduled", "a", partly=True) is None


async def test_another_model_gets_no_quick_vector_and_no_work(queue):
    queue.embedder.name = "another"
    assert QuickVectors(queue).vector(WORDS, "a", partly=True) is None
    assert not queue.waiting
