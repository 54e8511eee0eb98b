"""The admin in Chromium."""

import os
from unittest import mock

from django.contrib.auth.models import User
from django.contrib.staticfiles.testing import StaticLiveServerTestCase
from playwright.sync_api import expect, sync_playwright
from shop.models import Author, Book, Review


class Browser(StaticLiveServerTestCase):
    host = "127.0.0.1"

    def look(self, page, name):
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{name}.png")
        self.assertFalse(page.evaluate("document.documentElement.scrollWidth > innerWidth"), name)

    def test_delete_undo_restore_and_erase(self):
        User.objects.create_superuser("ops", password="secret")
        author = Author.objects.create(name="Aiko Tanaka")
        for number in range(12):
            Review.objects.create(book=Book.objects.create(name=f"Tides {number}", author=author))
        Book.objects.first().delete(by="nightly job", reason="Duplicate of another edition")
        # Playwright keeps an event loop running in this thread.
        self.enterContext(mock.patch.dict(os.environ, DJANGO_ALLOW_ASYNC_UNSAFE="1"))
        browser = self.enterContext(sync_playwright()).chromium.launch(executable_path=os.environ["CHROMIUM"])
        page = browser.new_page(base_url=self.live_server_url, viewport={"width": 1280, "height": 640})
        failures, message = [], page.locator(".messagelist")
        page.on("pageerror", lambda error: failures.append(error))

        def delete():
            page.goto(f"/admin/shop/author/{author.pk}/delete/")
            expect(page.locator("#content")).to_contain_text("Books: 11")
            self.look(page, "confirmation")
            page.get_by_role("button", name="Yes").click()
            expect(message).to_contain_text("deleted successfully")

        page.goto("/admin/")
        page.get_by_label("Username").fill("ops")
        page.get_by_label("Password").fill("secret")
        page.get_by_role("button", name="Log in").click()
        delete()
        self.look(page, "undo")
        page.get_by_role("button", name="Undo").click()
        expect(message).to_contain_text("Restored 1 author, 11 books and 11 reviews.")
        delete()
        page.get_by_role("link", name="Deletions").click()
        self.look(page, "trash")
        page.get_by_role("button", name="Restore Book").click()
        self.look(page, "parent")
        page.get_by_role("button", name="Restore that too").click()
        expect(page.locator("#content")).to_contain_text("The trash is empty.")
        author.delete()
        page.reload()
        page.set_viewport_size({"width": 400, "height": 640})
        self.look(page, "narrow")
        page.get_by_role("link", name="Erase Author").click()
        self.look(page, "erase")
        page.get_by_role("button", name="Yes, erase").click()
        expect(message).to_contain_text("Erased")
        self.assertEqual((Book.all_objects.count(), failures), (0, []))
