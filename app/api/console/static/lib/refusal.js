import { inPlainWords } from "./wording.js";

/** A failure that the operator can act on, as opposed to a fault in these scripts. */
export class Refusal extends Error {
  /** `problem` is the server's problem document, if there is one. */
  constructor(message, problem = {}) {
    super(message);
    this.problem = problem;
    this.status = problem.status ?? null;
  }

  /** Whether the same request may succeed later. The status is 0 if the server did not answer. */
  get isTemporary() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }

  static async from(response) {
    const { status } = response;
    // A proxy's error page is no problem document.
    const sent = await response.json().catch(() => ({}));
    const problem = { detail: `The server answered with status ${status}.`, ...sent, status };
    return new Refusal(inPlainWords(problem), problem);
  }

  /** For `catch`: returns a refusal, and throws every other error again. */
  static only(error) {
    if (error instanceof Refusal) return error;
    throw error;
  }
}
