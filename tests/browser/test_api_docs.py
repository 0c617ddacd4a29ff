"""Chromium opens /docs on a server with keys, and may reach nothing else."""

from playwright.async_api import expect

from tests.support.browser import chromium

KEY = "read-only-0123456789"
expect.set_options(timeout=30_000)


async def test_the_api_can_be_read_and_tried_with_no_internet(new_server):
    server = new_server(api_keys=[{"key": KEY, "tenant": "acme", "roles": ["read"]}]).start()
    faults = []
    async with chromium() as browser:
        page = await browser.new_page()

        async def refuse(route):
            faults.append(route.request.url)
            await route.abort()

        await page.route(lambda url: not url.startswith(f"{server.url}/"), refuse)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", faults.append)
        opened = await page.goto(f"{server.url}/docs")
        assert opened.headers["content-security-policy"].startswith("default-src 'self';")
        await expect(page.locator(".info")).to_contain_text("OAS 3.1")

        await page.get_by_role("button", name="Authorize", exact=True).click()
        await page.locator(".modal-ux input").fill(KEY)
        await page.locator(".modal-ux button.authorize").click()
        await page.locator(".modal-ux button.btn-done").click()
        operation = page.locator(".opblock", has_text="/v1/key")
        await operation.locator(".opblock-summary-control").click()
        await operation.get_by_role("button", name="Try it out").click()
        await operation.get_by_role("button", name="Execute").click()
        await expect(operation.locator(".live-responses-table")).to_contain_text('"tenant": "acme"')
    assert faults == []
