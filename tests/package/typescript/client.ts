// What a dashboard would write. Each @ts-expect-error proves that a type is not just `any`.
import createClient from "openapi-fetch";
import type { components, paths } from "./talweg.js";

type JobEvent = components["schemas"]["JobEvent"];

export function lastLoss(event: JobEvent): number | undefined {
  if (event.event === "curve") return event.data.loss.at(-1);
  if (event.event === "end") return event.data.result?.loss;
  // @ts-expect-error
  return event.data.loss;
}

export async function run(baseUrl: string) {
  const talweg = createClient<paths>({ baseUrl });

  const loss = await talweg.POST("/v1/losses/{name}", {
    params: { path: { name: "mse" } },
    body: { y_true: [1, 2], y_pred: [1, 4] },
  });
  const value: number | undefined = loss.data?.value;

  const job = await talweg.POST("/v1/jobs", {
    body: { data: { x: [[0], [1], [2]], y: [0.5, 1, 2] }, optimizer: "adam", validation: null },
  });
  const status: components["schemas"]["Job"]["status"] | undefined = job.data?.status;

  // @ts-expect-error
  const wrong = await talweg.POST("/v1/jobs", { body: { epochs: "many" } });
  const code: string | undefined = wrong.error?.code;

  return { value, submitted: status !== undefined, code };
}
