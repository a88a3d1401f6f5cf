// Usage: node npm_provider.mjs TREADLE. Prints, as JSON, what the provider made of each call.
import { generateText, Output, streamText } from "ai";
import { createCodexAppServer } from "ai-sdk-provider-codex-cli";
import { z } from "zod";

// The provider drops a notification that fails its schema, and says so only to its logger.
const complaints = [];
const complain = (message) => complaints.push(message);
const approvals = [];
const decide = (decision) => async (request) => {
  approvals.push(request.id);
  return { decision };
};

const provider = createCodexAppServer({
  defaultSettings: {
    codexPath: process.argv[2],
    minCodexVersion: "0.153.0",
    approvalPolicy: "on-request",
    sandboxPolicy: "read-only",
    logger: { debug() {}, info() {}, warn: complain, error: complain },
    serverRequests: {
      onCommandExecutionApproval: decide("accept"),
      onFileChangeApproval: decide("decline"),
    },
  },
});
const model = provider("mock-model");
const ask = (prompt, more) => generateText({ model, prompt, maxRetries: 0, ...more });
const inThread = (options) => ({ providerOptions: { "codex-app-server": options } });

async function streamed() {
  const parts = [];
  for await (const part of streamText({ model, prompt: "work" }).fullStream) parts.push(part);
  return parts;
}

async function continued() {
  const first = await ask("remember", inThread({ threadMode: "persistent" }));
  const { threadId } = first.providerMetadata["codex-app-server"];
  return (await ask("recall", inThread({ threadId }))).text;
}

async function aborted() {
  const abort = new AbortController();
  const { fullStream } = streamText({ model, prompt: "hang", abortSignal: abort.signal });
  let last;
  for await (last of fullStream) if (last.type === "text-delta") abort.abort();
  return last.type;
}

const counted = Output.object({ schema: z.object({ n: z.number() }) });
const plain = await ask("hello");
const results = {
  text: plain.text,
  totalTokens: plain.usage.totalTokens,
  parts: await streamed(),
  object: (await ask("count", { output: counted })).output,
  continued: await continued(),
  aborted: await aborted(),
  failed: await ask("fail").catch(String),
  models: (await provider.listModels()).models.map((each) => each.id),
};
await provider.close();
console.log(JSON.stringify({ ...results, approvals, complaints }));
