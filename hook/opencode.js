// @ts-check
// Hop's plugin for opencode. It emulates the command hooks of other harnesses: it runs hop-hook at
// each event and applies the reply.
import { spawn } from "node:child_process";

/**
 * @typedef {object} Settings
 * @property {Record<string, {command: string, timeout: number}[]>} hooks The shell command for each event.
 * @property {boolean} [oneTurn] The process exits when its turn ends, and Hop then lands the work.
 * @property {string} [workspaces] The directory that the agent must be allowed to write.
 *
 * @typedef {object} Reply
 * @property {string} [block]
 * @property {string} [context]
 * @property {string} [continue]
 * @property {string} [notice]
 *
 * @typedef {object} AssistantMessage
 * @property {string} id Ids sort in order of creation.
 * @property {string} [text]
 * @property {string} [finish] The model's finish reason.
 *
 * @typedef {object} Session
 * @property {string} id
 * @property {string} root The main agent's session: the id itself, unless this is a subagent.
 * @property {boolean} [started] session.start has been reported.
 * @property {boolean} [isWorking] A turn is in progress.
 * @property {AssistantMessage} [lastMessage] The latest assistant message of the turn.
 * @property {{agent?: string, model?: {providerID: string, modelID: string}}} [mode] The settings that a continue prompt must reuse.
 */

/** @type {Settings} */
const settings = { hooks: {} };

/**
 * Runs the hook for one event. The promise rejects if the hook fails or times out.
 * @param {string} event
 * @param {object} payload
 * @returns {Promise<Reply>}
 */
async function runHook(event, payload) {
  const [{ command, timeout }] = settings.hooks[event];
  /** @type {string} */
  const output = await new Promise((resolve, reject) => {
    const child = spawn("/bin/sh", ["-c", command], { stdio: ["pipe", "pipe", "ignore"], timeout });
    let text = "";
    child.stdout.setEncoding("utf8").on("data", (chunk) => (text += chunk));
    child.on("error", reject);
    child.on("exit", (status) => status === 0 || reject(new Error("hop-hook did not reply")));
    child.on("close", () => resolve(text));
    child.stdin.on("error", () => {}); // a hook may reply before it has read all its input
    child.stdin.end(JSON.stringify(payload));
  });
  return output.trim() ? JSON.parse(output).reply : {};
}

/** @param {string} context */
const formatReminder = (context) => `<system-reminder>\n${context}\n</system-reminder>`;

/**
 * Returns the session's record of the assistant message with that id. An earlier message gets a
 * record that is then discarded.
 * @param {Session} session @param {string} id
 * @returns {AssistantMessage}
 */
function trackMessage(session, id) {
  if (!session.lastMessage || session.lastMessage.id < id) session.lastMessage = { id };
  return session.lastMessage.id === id ? session.lastMessage : { id };
}

/** @type {import("@opencode-ai/plugin").Plugin} */
export const Hop = async ({ client, directory }) => {
  /** @type {Map<string, Session>} */
  const sessions = new Map();
  /** @type {Set<string>} Sessions that were created in this process. */
  const created = new Set();
  /** @type {Promise<void>} Turn-end reports in progress, which opencode does not await. */
  let pendingReports = Promise.resolve();

  /** @param {string} id @returns {Promise<Session>} */
  async function getSession(id) {
    if (!sessions.has(id)) {
      const parent = (await client.session.get({ path: { id } })).data?.parentID;
      const root = parent ? (await getSession(parent)).root : id;
      if (!sessions.has(id)) sessions.set(id, { id, root });
    }
    return /** @type {Session} */ (sessions.get(id));
  }

  /**
   * Reports an event, and throws if the reply blocks it. Only a prompt fails closed.
   * @param {string} event @param {Session} session @param {object} [fields]
   * @returns {Promise<Reply>}
   */
  async function reportEvent(event, session, fields) {
    const agent_id = session.id === session.root ? undefined : session.id;
    /** @type {Reply} */
    const reply = await runHook(event, { session_id: session.root, agent_id, cwd: directory, ...fields }).catch((error) =>
      event === "chat.message" ? { block: `hop: this prompt was not recorded, so it was not sent: ${error.message}` } : {},
    );
    // opencode shows no reason for a blocked prompt.
    const blockReason = event === "chat.message" ? reply.block : undefined;
    const message = blockReason ?? reply.notice;
    if (message) client.tui.showToast({ body: { message, variant: blockReason ? "error" : "info" } }).catch(() => {});
    if (reply.block) throw new Error(reply.block);
    return reply;
  }

  /** @param {Session} session @returns {Promise<Reply>} */
  async function startSession(session) {
    if (session.started || session.id !== session.root) return {};
    const hasEarlierSession = [...sessions.values()].some((other) => other.started);
    session.started = true;
    return reportEvent("session.start", session, { source: !created.has(session.id) ? "resume" : hasEarlierSession ? "clear" : "startup" });
  }

  /** @param {Session} session @param {boolean} failed */
  async function endTurn(session, failed) {
    // A dismissed question or a denied permission ends the turn at a tool call, with no error.
    failed ||= session.lastMessage?.finish === "tool-calls";
    if (failed) session.lastMessage = undefined;
    const last_assistant_message = session.lastMessage?.text;
    if (session.id !== session.root) return void (await reportEvent("subagent.stop", session, { last_assistant_message }));
    if (failed) return void (await reportEvent("session.error", session));
    if (settings.oneTurn) return;
    const runningSubagents = [...sessions.values()].filter((other) => other.isWorking && other.root === session.id && other !== session);
    const background_tasks = runningSubagents.map(() => ({ type: "subagent", status: "running" }));
    const text = (await reportEvent("session.idle", session, { last_assistant_message, background_tasks })).continue;
    if (text) await client.session.promptAsync({ path: { id: session.id }, body: { ...session.mode, parts: [{ type: "text", text }] } });
  }

  /** Sends the prompt of a resumed conversation, with the agent and model of its last user message. */
  async function sendFollowUp() {
    const { HOP_OPENCODE_SESSION: id, HOP_OPENCODE_PROMPT: text } = process.env;
    delete process.env.HOP_OPENCODE_PROMPT;
    if (!id || !text) return;
    const messages = (await client.session.messages({ path: { id } })).data ?? [];
    const last = messages.map(({ info }) => info).filter((info) => info.role === "user").pop();
    await client.session.promptAsync({ path: { id }, body: { agent: last?.agent, model: last?.model, parts: [{ type: "text", text }] } });
  }
  // Not awaited: opencode responds to its client only after its plugins have loaded.
  sendFollowUp().catch(() => {});

  return {
    async "shell.env"(_, { env }) {
      if (process.env.HOP_OPENCODE_SESSION) env.HOP_OPENCODE_PROMPT = ""; // an opencode that the agent starts must not send it again
    },

    async config(rawConfig) {
      if (!settings.workspaces) return;
      const config = /** @type {{permission?: string | Record<string, string | Record<string, string> | undefined>}} */ (rawConfig);
      const permission = typeof config.permission === "string" ? { "*": config.permission } : config.permission;
      const rule = permission?.external_directory;
      const rules = typeof rule === "string" ? { "*": rule } : rule;
      config.permission = { ...permission, external_directory: { ...rules, [`${settings.workspaces}/*`]: "allow" } };
    },

    async "chat.message"({ sessionID }, { message, parts }) {
      const session = await getSession(sessionID);
      const startReply = await startSession(session);
      const texts = parts.filter((part) => part.type === "text");
      const typed = texts.filter((part) => !part.synthetic);
      const synthetic = parts.every((part) => "synthetic" in part && part.synthetic);
      const subtasks = parts.filter((part) => part.type === "subtask").map((part) => part.prompt);
      const reply = await reportEvent("chat.message", session, {
        prompt: [...(synthetic ? texts : typed).map((part) => part.text), ...subtasks].join("\n"),
        attachments: parts.filter((part) => part.type === "file").map((part) => ({ file_path: part.source?.path ?? part.filename })),
        message_id: message.id,
        synthetic,
      });
      if (session.id !== session.root && !session.isWorking) await reportEvent("subagent.start", session);
      Object.assign(session, { isWorking: true, lastMessage: undefined, mode: { agent: message.agent, model: message.model } });
      const context = [startReply.context, reply.context].filter(Boolean).join("\n\n");
      if (context && parts.length > 0) {
        // Parts are ordered by id.
        const id = `${parts[parts.length - 1].id}z`;
        parts.push({ id, sessionID, messageID: message.id, type: "text", text: formatReminder(context), synthetic: true });
      }
    },

    async "tool.execute.before"({ tool, sessionID, callID }, { args }) {
      await reportEvent("tool.execute.before", await getSession(sessionID), { tool_name: tool, tool_use_id: callID, tool_input: args });
    },

    async "tool.execute.after"({ tool, sessionID, callID, args }, result) {
      const fields = { tool_name: tool, tool_use_id: callID, tool_input: args };
      const { context } = await reportEvent("tool.execute.after", await getSession(sessionID), fields);
      if (context && typeof result?.output === "string") result.output += `\n\n${formatReminder(context)}`;
    },

    async "experimental.text.complete"({ sessionID, messageID }, { text }) {
      const message = trackMessage(await getSession(sessionID), messageID);
      message.text = message.text ? `${message.text}\n${text}` : text;
    },

    async event({ event }) {
      // The plugin API declares the events of an older version than it delivers.
      const { type, properties } = /** @type {import("@opencode-ai/sdk/v2").Event} */ (event);
      if (type === "session.created") created.add(properties.info.id);
      const session = sessions.get(/** @type {{sessionID: string}} */ (properties)?.sessionID);
      // session.idle fires twice after an error, and also after a user's shell command.
      if (!session?.isWorking) return;
      if (type === "message.updated" && properties.info.role === "assistant") trackMessage(session, properties.info.id).finish = properties.info.finish;
      if (type === "permission.asked" || type === "question.asked") return void (await reportEvent("permission.asked", session));
      // opencode compacts a conversation that overflows the context window, and continues.
      const failed = type === "session.error" && properties.error?.name !== "ContextOverflowError";
      if (type !== "session.idle" && !failed) return;
      session.isWorking = false;
      const ended = endTurn(session, failed).catch(() => {});
      pendingReports = pendingReports.then(() => ended);
    },

    async dispose() {
      await pendingReports;
      for (const session of sessions.values()) {
        if (session.started) await reportEvent("dispose", session, { last_assistant_message: session.lastMessage?.text });
      }
    },
  };
};
