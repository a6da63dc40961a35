// A slow trial ends after the page has come. The server holds each request for a moment.
async function awaitTrial(waiting) {
  while (waiting) {
    const response = await fetch(waiting.dataset.trial).catch(() => null);
    const text = response?.ok && !response.redirected ? await response.text() : null;
    const part = text && new DOMParser().parseFromString(text, "text/html").body;
    if (part && !part.querySelector("[data-trial]")) return waiting.replaceWith(...part.children);
    if (!part) await new Promise((resolve) => setTimeout(resolve, 1000));
  }
}

awaitTrial(document.querySelector("[data-trial]"));
