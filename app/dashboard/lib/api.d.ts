export interface RequestBody {
  json?: object;
  file?: File;
  text?: string;
}

export interface ApiRequest extends RequestBody {
  method: string;
  path: string;
  accept?: string;
}

export class Problem extends Error {
  status: number;
}

export function get(path: string): ApiRequest;
export function post(path: string, body: RequestBody): ApiRequest;
export function send<Body>(request: ApiRequest, signal?: AbortSignal): Promise<Body>;
