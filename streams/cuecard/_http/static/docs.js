// The validator is a service on another host.
globalThis.SwaggerUIBundle({ url: "openapi.json", dom_id: "#api", validatorUrl: null });
