"""Holds each record of a log to the published schema, and to having no field that the schema leaves out."""

import json
import sys
from pathlib import Path

from jsonschema import Draft202012Validator

schema = json.loads((Path(__file__).resolve().parents[3] / "docs/audit.schema.json").read_text())
Draft202012Validator.check_schema(schema)
validator = Draft202012Validator({**schema, "additionalProperties": False})
records = [json.loads(line) for line in Path(sys.argv[1]).read_text().splitlines()]
for record in records:
    validator.validate(record)
assert not validator.is_valid({**records[0], "verdict": "perhaps"})
