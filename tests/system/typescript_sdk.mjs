// Drives treadle through the official SDK, and prints what it saw for test_typescript_sdk.py.
import { Codex } from "@openai/codex-sdk";

const [codexPathOverride, baseUrl] = process.argv.slice(2);
const codex = new Codex({ codexPathOverride, baseUrl, apiKey: "sk-from-the-script" });
const options = {
  model: "gpt-5.5",
  sandboxMode: "workspace-write",
  skipGitRepoCheck: true,
  modelReasoningEffort: "low",
  approvalPolicy: "on-request",
  networkAccessEnabled: false,
  webSearchMode: "disabled",
};

const thread = codex.startThread(options);
const first = await thread.run("hello");

const events = [];
for await (const event of (await thread.runStreamed("work")).events) events.push(event);

const outputSchema = { type: "object", properties: { n: { type: "integer" } }, required: ["n"] };
const resumed = codex.resumeThread(thread.id, options);
const structured = JSON.parse((await resumed.run("count", { outputSchema })).finalResponse);

const failure = await resumed.run("fail").catch((error) => error.message);

console.log(JSON.stringify({ first, events, structured, failure, ids: [thread.id, resumed.id] }));
