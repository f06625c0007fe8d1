// Holds the conversation with the Vercel AI SDK: `node vercel.mjs <6 or 7> <the shop, as JSON>`.
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { resourceFromAttributes } from "@opentelemetry/resources";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { z } from "zod";

const version = process.argv[2];
const shop = JSON.parse(process.argv[3]);
const ai = await import(`ai${version}`);
const { openai } = await import(`openai${version}`);

const provider = new NodeTracerProvider({
  resource: resourceFromAttributes({ "service.name": "shop" }),
  spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())],
});
provider.register();

const customer = { sessionId: shop.CONVERSATION, userId: shop.CUSTOMER };
let traced = (functionId) => ({ experimental_telemetry: { isEnabled: true, functionId, metadata: customer } });
if (version === "7") {
  const { OpenTelemetry } = await import("@ai-sdk/otel");
  ai.registerTelemetry(new OpenTelemetry({ runtimeContext: true }));
  traced = (functionId) => ({
    runtimeContext: customer,
    telemetry: { functionId, includeRuntimeContext: { sessionId: true, userId: true } },
  });
}

const model = openai.chat(shop.MODEL);
const tool = (parameter, execute) => ai.tool({ inputSchema: z.object({ [parameter]: z.string() }), execute });
const tools = {
  lookup_order: tool("order_id", async ({ order_id }) => `Order ${order_id}: delivered.`),
  search_policy: tool("query", async () => shop.POLICY),
  issue_refund: tool("order_id", async () => {
    throw new Error(shop.REFUND_ERROR);
  }),
  ask_billing: tool("question", async ({ question }) => {
    const request = { model, system: shop.BILLING_INSTRUCTIONS, prompt: question, ...traced("billing") };
    return (await ai.generateText(request)).text;
  }),
};

const messages = [];
for (const question of shop.QUESTIONS) {
  messages.push({ role: "user", content: question });
  const request = { model, system: shop.INSTRUCTIONS, messages, tools, stopWhen: ai.stepCountIs(5) };
  if (question === shop.LAST_QUESTION) {
    await ai.streamText({ ...request, ...traced("support") }).consumeStream();
  } else {
    const result = await ai.generateText({ ...request, ...traced("support") });
    messages.push(...(result.responseMessages ?? result.response.messages));
  }
}
await provider.shutdown();
