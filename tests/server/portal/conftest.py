import pytest
from playwright.sync_api import expect

expect.set_options(timeout=30_000)


@pytest.fixture
def markup():
    """Text that would show as something else, or run, if a page took it for HTML or a template."""
    return "\"'></textarea><script>alert(1)</script><img src onerror=alert(1)><i>{{7*7}}</i>&amp;"


@pytest.fixture
def visit(browser):
    """Opens a server's page in Chromium, and says yes to each confirmation.

    The test fails on a script's error, an alert, a breach of the content security policy, a
    server's error, or a request to another host.
    """
    contexts, problems = [], []

    def visit(server, path="/", **options):
        contexts.append(browser.new_context(base_url=server.url, **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(30_000)

        def logged(message):
            if message.type == "error" and "status of 4" not in message.text:
                problems.append(message.text)

        def requested(request):
            if not request.url.startswith((server.url, "data:")):
                problems.append(request.url)

        def asked(dialog):
            if dialog.type != "confirm":
                problems.append(dialog.message)
            dialog.accept()

        page.on("console", logged)
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("request", requested)
        page.on("dialog", asked)
        page.goto(path)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert not problems
