// Decodes what data.py encoded.
"use strict";

const $ = (selector) => document.querySelector(selector);
const data = JSON.parse($("#data").textContent);
const jobs = data.jobs.map((row) => {
  const job = {};
  data.fields.forEach((field, column) => (job[field] = data.values[row[column]]));
  job.id = `${job.key}@${job.target}`;
  job.needsAction = false;
  return job;
});
const jobsById = new Map(jobs.map((job) => [job.id, job]));
for (const [kind, causes] of Object.entries(data.causes)) {
  for (const cause of causes) {
    for (const place of cause.jobs) Object.assign(jobs[place], { cause, needsAction: kind === "act" });
  }
}
