const hashKey = (...columns) =>
  `to_hex(md5(concat(${columns.map((column) => `cast(${column} as string)`).join(", '|', ")})))`;

// Every task of a run gets the same jobId.
const audit = () =>
  `'${dataform.projectConfig.vars.recordSource}' as record_source, '${dataform.projectConfig.vars.jobId}' as load_id`;

module.exports = { hashKey, audit };
