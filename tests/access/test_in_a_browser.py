from tests.support.browser import screenshot, sign_in


def test_account_project_and_admin_pages_are_accessible(live_world, new_page):
    page = sign_in(new_page(), live_world.url, live_world.admin)
    for name, path in {
        "password": "/account/password/",
        "project": f"/projects/{live_world.project.id}/",
        "admin": "/admin/",
        "admin-table": "/admin/spaces/source/",
    }.items():
        assert page.goto(live_world.url + path).ok
        screenshot(page, name)
