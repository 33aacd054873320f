"""Headless Chromium with the network off, for the viewer's tests and its benchmark."""

import contextlib
import os
import shutil

# Without a graphics card, WebGL needs the software renderer to be allowed.
FLAGS = [
    "--disable-gpu",
    "--enable-unsafe-swiftshader",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def find_chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser")


@contextlib.contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # Chromium refuses to sandbox root.
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=find_chromium(), args=FLAGS, chromium_sandbox=not is_root) as app,
    ):
        yield app


def drawn(page):
    """Waits until the viewer has drawn its latest state, or has said why it cannot."""
    page.wait_for_function("() => document.querySelector('main[aria-busy=false], #failure:not([hidden])')")


@contextlib.contextmanager
def opened(app, path, **options):
    """Yields the drawn page. Any error in its console, and any request beyond its own file, fails."""
    problems = []
    with app.new_context(offline=True, **{"viewport": {"width": 1100, "height": 720}} | options) as context:
        page = context.new_page()
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("request", lambda sent: sent.url.startswith((path.as_uri(), "blob:", "data:")) or problems.append(sent))
        page.goto(path.as_uri())
        drawn(page)
        assert not problems, problems
        yield page
    assert not problems, problems


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
    drawn(page)
