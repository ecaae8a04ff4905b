"""Stands in for GitHub's GraphQL API, with a fixed answer for each operation that gh names."""

import re

from aiohttp import web

REPOSITORY = {"id": "R1", "name": "app", "owner": {"login": "acme"}, "hasIssuesEnabled": True,
              "viewerPermission": "WRITE", "defaultBranchRef": {"name": "main"}}
PULL_REQUEST = {"id": "PR7", "number": 7, "state": "OPEN", "mergeStateStatus": "CLEAN", "baseRefName": "main",
                "headRefName": "agent/fix", "url": "https://github.com/acme/app/pull/7"}
ISSUES = [{"number": 3, "title": "It leaks", "state": "OPEN"}]
ANSWERS = {
    "RepositoryInfo": {"repository": REPOSITORY},
    "IssueList": {"repository": {**REPOSITORY, "issues": {"totalCount": 1, "nodes": ISSUES}}},
    "IssueSearch": {"repository": REPOSITORY, "search": {"issueCount": 1, "nodes": ISSUES}},
    "PullRequestForBranch": {"repository": {"pullRequests": {"nodes": []}}},
    "PullRequestByNumber": {"repository": {"pullRequest": PULL_REQUEST}},
    "PullRequestCreate": {"createPullRequest": {"pullRequest": PULL_REQUEST}},
}

documents = []


async def answer(request):
    documents.append((await request.json())["query"])
    name = re.search(r"(?:query|mutation) (\w+)|$", documents[-1])[1]
    return web.json_response({"data": ANSWERS.get(name, {})})


ROUTES = [web.post("/graphql", answer)]
