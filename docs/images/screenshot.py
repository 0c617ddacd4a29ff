"""Takes inspector.png: `python -m docs.images.screenshot`. It stages a call on a server of its own."""

import asyncio
import io
import tempfile
from pathlib import Path

from PIL import Image

from tests.support.api import ENDED, Api, eventually, said, started
from tests.support.browser import chromium
from tests.support.servers import Server

MEMORIES = [
    {"text": "Hard of hearing, so speak slowly", "pinned": True},
    "Parcels go to the side door",
    "Order 1042 is a desk lamp for her sister",
    "Prefers a text message to a phone call",
    "Works from home on Fridays",
]
KNOWLEDGE = [
    "A parcel left in a safe place is photographed by the driver.",
    "A refund takes five working days.",
]
TALK = [
    ("user", "Hi, I'm calling about order 1042."),
    ("agent", "Hello Ada. The desk lamp is due on Thursday."),
    ("user", "I'm never in on Thursdays. Where will you leave the parcel?"),
    ("agent", "At the side door. Or shall I move it to Friday?"),
    ("user", "Friday, please."),
    ("agent", "Done. It will arrive on Friday, before noon."),
]


async def stage(api):
    api.remember(*MEMORIES, user_id="ada")
    api.remember(*KNOWLEDGE, scope="global")
    call = api.call("call-7215", user_id="ada").send(
        started(settings={"end_grace_s": 0.1}),
        {"type": "page", "url": "https://shop.example/orders/1042", "title": "Order 1042"},
        {"type": "user", "name": "Ada Okafor"},
    )
    for speaker, text in TALK:
        call.send(said(text, speaker=speaker))
        if speaker == "user":
            call.card()
        await asyncio.sleep(3)
    call.send(ENDED)
    api.call("call-7231", user_id="priya").send(started()).read()
    api.call("call-7232", user_id="mateo").send(started()).read()
    eventually(lambda: call.get().status_code == 404)
    return call


async def photograph(url, call):
    async with chromium() as browser:
        page = await browser.new_page(viewport={"width": 1366, "height": 768}, device_scale_factor=1.5)
        await page.goto(f"{url}/#session={call.id}&turn=3")
        await page.locator("#remembered li").first.wait_for()
        await page.locator("#sessions li").first.wait_for()
        return await page.screenshot(animations="disabled")


async def main():
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder, "data"), keep_calls_days=7) as server:
        picture = await photograph(server.url, await stage(Api(server.url)))
    small = Image.open(io.BytesIO(picture)).convert("RGB").quantize(256, Image.Quantize.MEDIANCUT)
    small.save(Path(__file__).with_name("inspector.png"), optimize=True)


if __name__ == "__main__":
    asyncio.run(main())
