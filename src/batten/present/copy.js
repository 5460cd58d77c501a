/* Each Copy button copies the text below it. Where the browser refuses, the text is left selected. */
for (const button of document.querySelectorAll("button.copy")) {
  const text = button.parentElement.nextElementSibling, status = button.nextElementSibling;
  button.hidden = false;
  button.addEventListener("click", async () => {
    let copied = true;
    try {
      await navigator.clipboard.writeText(text.textContent);
    } catch {
      getSelection().selectAllChildren(text);
      copied = document.execCommand("copy");
    }
    status.textContent = copied ? "Copied." : "It is selected. Press Ctrl+C or ⌘C.";
  });
  button.addEventListener("blur", () => { status.textContent = ""; });
}
