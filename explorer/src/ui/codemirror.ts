// The text field of the SQL editor.

import {
  acceptCompletion,
  autocompletion,
  type CompletionContext,
  closeBrackets,
  completeFromList,
} from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { PostgreSQL, sql } from "@codemirror/lang-sql";
import { bracketMatching, syntaxHighlighting } from "@codemirror/language";
import { EditorView, keymap, lineNumbers, placeholder } from "@codemirror/view";
import { classHighlighter } from "@lezer/highlight";
import { catalog } from "../state/feeds";

/** The store's tables, columns, functions and feeds, ahead of SQL's own words. */
function complete(context: CompletionContext) {
  return completeFromList(catalog.value.words.map((label) => ({ label, boost: 9 })))(context);
}

/** Chromium replaces coloured text through inline styles, which the page's policy forbids. */
function replaceSelection(event: InputEvent, view: EditorView): boolean {
  const range = getSelection()?.getRangeAt(0);
  if (event.inputType !== "insertText" || !range || range.collapsed) return false;
  const [from, to] = [
    view.posAtDOM(range.startContainer, range.startOffset),
    view.posAtDOM(range.endContainer, range.endOffset),
  ];
  const insert = view.state.toText(event.data ?? "");
  view.dispatch({
    changes: { from, to, insert },
    selection: { anchor: from + insert.length },
    userEvent: "input.type",
  });
  return true;
}

export function createEditor(
  parent: HTMLElement,
  doc: string,
  run: () => void,
  onChange: (text: string) => void,
): EditorView {
  const runs = () => {
    run();
    return true;
  };
  const extensions = [
    keymap.of([
      { key: "Mod-Enter", run: runs },
      { key: "Tab", run: acceptCompletion },
      ...defaultKeymap,
      ...historyKeymap,
    ]),
    sql({ dialect: PostgreSQL, upperCaseKeywords: true }),
    PostgreSQL.language.data.of({ autocomplete: complete }),
    autocompletion({ icons: false }),
    history(),
    lineNumbers(),
    closeBrackets(),
    bracketMatching(),
    syntaxHighlighting(classHighlighter),
    placeholder("SELECT name, count(*) FROM intervals GROUP BY name"),
    EditorView.lineWrapping,
    EditorView.domEventHandlers({ beforeinput: replaceSelection }),
    EditorView.contentAttributes.of({ "aria-label": "SQL" }),
    EditorView.cspNonce.of(document.querySelector<HTMLMetaElement>("meta[name=style-nonce]")?.content ?? ""),
    EditorView.updateListener.of((update) => update.docChanged && onChange(update.state.doc.toString())),
  ];
  return new EditorView({ parent, doc, extensions });
}
