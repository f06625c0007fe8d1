"""Acts on diffs through the API."""


def propose(api, space, document_type, document, **extra):
    body = {
        "space_id": str(space.id),
        "type": document_type,
        "document": document,
        "reason": "Because",
        **extra,
    }
    return api.post("/v1/config/diffs", body)


def approve(api, proposal):
    return api.post(path_of(proposal, "approve"))


def edit(api, space, document_type="recording", **members):
    """Proposes the document in force with these members changed."""
    document = api.get(f"/v1/config/{document_type}").json()["document"]
    return propose(api, space, document_type, document | members)


def path_of(proposal, *rest):
    return "/".join(["/v1/config/diffs", proposal.json()["diff_id"], *rest])


def page_of(proposal, space, action=""):
    return f"/s/{space.slug}/diffs/{proposal.json()['diff_id']}/{action and action + '/'}"


def modes(*pairs):
    return [{"source_id": str(source.id), "content_mode": mode} for source, mode in pairs]
