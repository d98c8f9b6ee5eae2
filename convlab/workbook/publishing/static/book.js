// Pictures look for data-theme="dark", but the theme may be "auto", which follows the system.
const system = matchMedia("(prefers-color-scheme: dark)");

function followTheme() {
  const isDark = document.body.dataset.theme === "auto" && system.matches;
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
}

system.addEventListener("change", followTheme);
new MutationObserver(followTheme).observe(document.body, { attributeFilter: ["data-theme"] });
followTheme();
