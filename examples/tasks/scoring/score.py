"""Asks a model to score the input's transcript from 0 to 10. The score is null if its answer has none."""

import json
import os
import re
import urllib.request
from pathlib import Path


def ask(question: str) -> str:
    body = {"model": os.environ["MODEL"], "max_tokens": 1024, "stream": True,
            "system": "Score the transcript by its rubric. Give your reasons, and end with a line `Score: N`, 0 to 10.",
            "messages": [{"role": "user", "content": question}]}
    request = urllib.request.Request("https://api.anthropic.com/v1/messages", json.dumps(body).encode(), {
        "content-type": "application/json", "anthropic-version": "2023-06-01",
        "x-api-key": os.environ["ANTHROPIC_API_KEY"]})
    with urllib.request.urlopen(request) as reply:
        events = [json.loads(line[5:]) for line in reply if line.startswith(b"data:")]
    if events[-1]["type"] != "message_stop":
        raise SystemExit(f"the model's answer ended with {events[-1]}")
    return "".join(event["delta"].get("text", "") for event in events if event["type"] == "content_block_delta")


def main() -> None:
    answer = ask(Path(os.environ["POSTERN_INPUT"]).read_text())
    score = re.search(r"Score:\W*(10|\d)\W*$", answer)
    Path(os.environ["POSTERN_RESULT"]).write_text(json.dumps({"score": score and int(score[1]), "reasons": answer}))


main()
