"""The WebSocket that carries one call. docs/websocket.md has the protocol."""
