// Prints what CycloneDX 1.6's schema finds wrong with the JSON on standard input.
const fs = require("fs");
const Ajv = require("ajv");

const folder = `${__dirname}/node_modules/@cyclonedx/cyclonedx-library/res/schema`;
const read = (file) => JSON.parse(fs.readFileSync(file, "utf8"));
const ajv = new Ajv({strict: false, validateFormats: false});
for (const name of ["spdx.SNAPSHOT.schema.json", "jsf-0.82.SNAPSHOT.schema.json"])
  ajv.addSchema(read(`${folder}/${name}`), `http://cyclonedx.org/schema/${name}`);
console.log(ajv.validate(read(`${folder}/bom-1.6.SNAPSHOT.schema.json`), read(0)) ? "valid" : ajv.errorsText());
