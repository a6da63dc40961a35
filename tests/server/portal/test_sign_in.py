from playwright.sync_api import expect


def test_a_key_asks_for_a_sign_in_which_leads_back_to_the_page(serve, visit):
    server = serve("--no-worker", GRADEWELL_API_KEY="right-key")
    page = visit(server, "/docs?from=a%20link")
    page.get_by_label("API key").fill("wröng")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text(
        "That is not a key of this server, or it has been revoked."
    )
    assert page.reload().request.method == "GET"
    assert page.request.get("/api/v1/runs").status == 401

    page.get_by_label("API key").fill("right-key")
    page.keyboard.press("Enter")
    expect(page).to_have_url("/docs?from=a%20link")
    cookies = page.context.cookies()
    assert all(each["httpOnly"] and "right-key" not in each["value"] for each in cookies)
    assert page.request.get("/api/v1/runs").status == 200
    assert page.request.post("/api/v1/runs", data={}).status == 401

    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("status")).to_have_text("You are signed out.")
    (session,) = (each for each in cookies if "session" in each["name"])
    for value in ("", "made-up", session["value"]):
        page.context.add_cookies([session | {"value": value}])
        page.goto("/docs")
        expect(page.get_by_role("heading")).to_have_text("Sign in")


def test_forms_need_their_token_and_never_lead_to_another_site(serve, visit):
    page = visit(serve("--no-worker", GRADEWELL_API_KEY="right-key"), "/sign-in")
    token = page.locator("[name=csrf_token]").input_value()

    def post(**fields):
        return page.request.post("/sign-in", form={"key": "right-key", **fields}, max_redirects=0)

    assert post().status == post(csrf_token="guess").status == 403
    for then in ("//other.example", "/\\other.example", "https://other.example", "/\t/x.example"):
        assert post(csrf_token=token, then=then).headers["location"] == "/"


def test_an_error_is_a_page_with_a_strict_policy(serve, visit):
    page = visit(serve("--no-worker"), "/docs")
    policy = page.goto("/no/such/page").headers["content-security-policy"]
    expect(page.get_by_role("heading")).to_have_text("Not found")
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
