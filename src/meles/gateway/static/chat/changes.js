// The Changes tab: all that the chat has changed, file by file.
import { useResource } from "../api.js";
import { count } from "../format.js";
import { useSignal } from "../signal.js";
import { showResult } from "../toast.js";
import { html, memo, useLayoutEffect, useRef, useState } from "../view.js";
import { Badge, Empty, Problem } from "../widgets.js";
import { LineCounts } from "./diff.js";
import { Verdict } from "./evidence.js";
import { undo } from "./undo.js";

const POLL_SECONDS = 15; // a terminal can undo too, and the page does not hear of that
const OPEN_FILES = 12; // the later files, and the long ones, start closed
const OPEN_LINES = 500;
const FILES_PER_PAGE = 200;
const SIGNS = { added: "+", removed: "−", kept: "" };
const NOT_COMPARED = { binary: "This is a binary file.", large: "This file is over 256 KB, so it is not compared." };

const openChat = (conversation) => location.assign(`#/chat/${conversation.key}`);
const textOf = (line) => line.spans.map(([, text]) => text).join("");
const placeOf = (line) => (line.kind === "removed" ? `removed line ${line.old}` : `line ${line.new}`);

/** The comment is kept with the conversation, so it outlives a change of tab and a new version of the file. */
function CommentForm({ conversation, comment }) {
  const { path, place, code, text } = comment;
  const input = useRef();
  useLayoutEffect(() => {
    if (!text) input.current.focus();
  }, []);
  const others = () => conversation.comments.value.filter((each) => each.path !== path || each.place !== place);
  const close = () => conversation.comments.set(others());
  const write = (event) => conversation.comments.set([...others(), { ...comment, text: event.target.value }]);

  function send(event) {
    event.preventDefault();
    if (!text.trim() || !conversation.send(`About ${path}, ${place}:\n> ${code.trim()}\n\n${text.trim()}`)) return;
    close();
    showResult("Your comment goes to the agent.", { label: "Open the chat", run: () => openChat(conversation) });
  }
  function onKeyDown(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) send(event);
  }
  return html`<form class="comment" onSubmit=${send}>
    <textarea ref=${input} value=${text} rows="2" aria-label="Your comment on ${place}"
      placeholder="Tell the agent about ${place}" onInput=${write} onKeyDown=${onKeyDown} />
    <div class="actions">
      <button class="primary" disabled=${!text.trim()}>Send</button>
      <button type="button" onClick=${close}>Cancel</button>
    </div>
  </form>`;
}

const Line = memo(({ line, path, conversation }) => {
  function startComment() {
    const { comments } = conversation;
    const place = placeOf(line);
    if (comments.value.some((each) => each.path === path && each.place === place)) return;
    comments.set([...comments.value, { path, place, code: textOf(line), text: "" }]);
  }
  const span = ([colour, text]) => (colour ? html`<span class=${colour}>${text}</span>` : text);
  return html`<div class="line ${line.kind}">
    <button aria-label="Comment on ${placeOf(line)}" title="Comment" onClick=${startComment}>
      <span>${line.old}</span><span>${line.new}</span><span>${SIGNS[line.kind]}</span>
    </button>
    <code>${line.spans.map(span)}</code>
  </div>`;
});

function FileDiff({ file, conversation }) {
  const { path, version } = file;
  const { data, error } = useResource(`/chats/${conversation.key}/diff?path=${encodeURIComponent(path)}`, { version });
  const comments = useSignal(conversation.comments).filter((comment) => comment.path === path);
  if (!data) return html`<p class="hint">${error || "Loading…"}</p>`;
  if (!data.hunks.length) return html`<p class="hint">No line has changed. It is empty, or has new permissions.</p>`;

  const isOn = (comment, line) => comment.place === placeOf(line) && comment.code === textOf(line);
  const form = (comment) =>
    html`<${CommentForm} key=${comment.place} conversation=${conversation} comment=${comment} />`;
  const row = (line) => [
    html`<${Line} line=${line} path=${path} conversation=${conversation} />`,
    comments.filter((comment) => isOn(comment, line)).map(form),
  ];
  const outdated = comments.filter((comment) => !data.hunks.flat().some((line) => isOn(comment, line)));
  return html`${data.hunks.map((lines) => html`<div class="hunk">${lines.map(row)}</div>`)}${outdated.map(form)}`;
}

function ChangedFile({ file, startsOpen, isLocked, conversation }) {
  const { path, kind, notCompared, alteredTests, editsOldTests } = file;
  const [isOpen, setOpen] = useState(startsOpen);
  let body = html`<${FileDiff} file=${file} conversation=${conversation} />`;
  if (notCompared) body = html`<p class="hint">${NOT_COMPARED[notCompared]}</p>`;
  const altered = html`<p class="warning">
    Without this change to the tests, these would fail: <code>${alteredTests.join(", ")}</code>
  </p>`;
  return html`<section class="file" aria-label=${path}>
    <header>
      <button class="quiet path" aria-expanded=${isOpen} onClick=${() => setOpen(!isOpen)}><code>${path}</code></button>
      ${kind !== "changed" && html`<${Badge}>${kind}<//>`}
      ${alteredTests.length > 0 && html`<${Badge} tone="warn">${count(alteredTests.length, "altered test")}<//>`}
      ${editsOldTests && !alteredTests.length && html`<${Badge}>edits old tests<//>`}
      ${!notCompared && html`<${LineCounts} ...${file} />`}
      <button disabled=${isLocked} onClick=${() => undo(conversation.key, path)}>Take back</button>
    </header>
    ${alteredTests.length > 0 && altered}${isOpen && body}
  </section>`;
}

export function Changes({ chat, conversation }) {
  const version = chat.lastActive;
  const { data, error } = useResource(`/chats/${chat.key}/changes`, { seconds: POLL_SECONDS, version });
  const [limit, setLimit] = useState(FILES_PER_PAGE);
  const running = chat.busy && html`<p class="hint">A turn is running. Its changes appear here when it ends.</p>`;
  if (!data) return html`<div class="page"><p class="blank">${error || "Loading…"}</p></div>`;
  const { files } = data;
  if (!files.length && !error) {
    const title = chat.busy ? "At work" : "No changes";
    return html`<${Empty} title=${title}><p>The files that this chat changes appear here.</p>${running}<//>`;
  }

  const total = (field) => files.reduce((sum, file) => sum + file[field], 0);
  const isLocked = chat.busy || chat.archived;
  function verify() {
    conversation.send("/verify");
    openChat(conversation);
  }
  const verifyButton = html`<button disabled=${isLocked} onClick=${verify}>Run the checks</button>`;
  const row = (file, index) =>
    html`<${ChangedFile} key=${file.path} file=${file} conversation=${conversation} isLocked=${isLocked}
      startsOpen=${index < OPEN_FILES && file.added + file.removed < OPEN_LINES} />`;
  return html`<div class="page changes">
    <header>
      <h2>${count(files.length, "file")}</h2>
      <${LineCounts} added=${total("added")} removed=${total("removed")} />
      ${chat.verdict ? html`<${Verdict} verdict=${chat.verdict} />` : verifyButton}
      <small>Press a line's number to comment on it.</small>
    </header>
    <${Problem} text=${error} />${running}
    ${files.slice(0, limit).map(row)}
    ${files.length > limit && html`<button onClick=${() => setLimit(limit + FILES_PER_PAGE)}>Show more</button>`}
  </div>`;
}
