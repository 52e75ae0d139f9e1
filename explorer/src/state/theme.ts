import { computed, effect, signal } from "@preact/signals";

const system = matchMedia("(prefers-color-scheme: dark)");
const prefersDark = signal(system.matches);
system.addEventListener("change", () => {
  prefersDark.value = system.matches;
});
const chosen = signal(localStorage.getItem("theme"));

export const isDark = computed(() => (chosen.value ? chosen.value === "dark" : prefersDark.value));

export function toggleTheme(): void {
  chosen.value = isDark.value ? "light" : "dark";
  localStorage.setItem("theme", chosen.value);
}

effect(() => {
  document.documentElement.dataset.theme = isDark.value ? "dark" : "light";
});
