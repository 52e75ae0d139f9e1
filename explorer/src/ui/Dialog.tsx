// The one dialog, which asks for some values and stays open until they work.

import { signal, useSignal } from "@preact/signals";
import { useLayoutEffect, useRef } from "preact/hooks";
import { type Problem, problemOf } from "../api";
import { Trouble } from "./Trouble";

interface Asking {
  title: string;
  questions: [label: string, suggestion: string][];
  act: (answers: string[]) => unknown;
}

const asking = signal<Asking | null>(null);

export function ask(title: string, questions: Asking["questions"], act: Asking["act"]): void {
  asking.value = { title, questions, act };
}

function Form({ title, questions, act }: Asking) {
  const [dialog, problem] = [useRef<HTMLDialogElement>(null), useSignal<Problem | null>(null)];
  useLayoutEffect(() => {
    dialog.current?.showModal();
    dialog.current?.querySelector("input")?.select();
  }, []);
  const submit = async (event: SubmitEvent) => {
    event.preventDefault();
    const answers = [...new FormData(event.currentTarget as HTMLFormElement).values()].map((value) =>
      `${value}`.trim(),
    );
    try {
      await act(answers);
      dialog.current?.close();
    } catch (error) {
      problem.value = problemOf(error);
    }
  };
  const forget = () => {
    asking.value = null;
  };
  return (
    <dialog ref={dialog} class="ask" aria-label={title} onClose={forget}>
      <form onSubmit={submit}>
        <h2>{title}</h2>
        {questions.map(([label, suggestion]) => (
          <label key={label}>
            {label}
            <input name={label} defaultValue={suggestion} required autocomplete="off" />
          </label>
        ))}
        {problem.value && <Trouble problem={problem.value} />}
        <footer>
          <button type="button" onClick={() => dialog.current?.close()}>
            Cancel
          </button>
          <button type="submit" class="primary">
            OK
          </button>
        </footer>
      </form>
    </dialog>
  );
}

export function Dialog() {
  return asking.value && <Form key={asking.value.title} {...asking.value} />;
}
