"""Where each provider's request takes the HUD."""

from cuecard.client._results import History


def holding_hud(history: History, provider: str, strict: bool) -> History:
    if not history.hud:
        return history
    if provider == "anthropic":
        # Thinking blocks are signed over `system` and earlier messages, so only the very end may change.
        *earlier, last = history.messages or [{"role": "user", "content": []}]
        last = last | {"content": [*last["content"], {"type": "text", "text": history.hud}]}
        holding = history.model_copy(update={"messages": [*earlier, last]})
        holding._added_hud = history.hud
        return holding
    if provider == "gemini":
        return history.model_copy(update={"system": "\n\n".join(filter(None, [history.system, history.hud]))})
    messages = list(history.messages)
    if not strict:
        messages.append({"role": "system", "content": history.hud})
    elif messages and messages[0]["role"] == "system":  # local chat templates take only this one
        content = messages[0]["content"]
        part = f"\n\n{history.hud}" if isinstance(content, str) else [{"type": "text", "text": history.hud}]
        messages[0] = {**messages[0], "content": content + part}
    else:
        messages.insert(0, {"role": "system", "content": history.hud})
    return history.model_copy(update={"messages": messages})
