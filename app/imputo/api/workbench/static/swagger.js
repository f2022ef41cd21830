const place = document.getElementById("swagger");

// Swagger UI decodes any text as UTF-8, which would damage a file in another encoding before it is saved.
async function fetchKeepingBytes(address, request) {
  const response = await fetch(address, request);
  if (response.headers.get("content-disposition")?.startsWith("attachment")) response.text = response.blob;
  return response;
}

// Whoever logs out here expects the browser to be signed out, and the pages have a sign-in of their own.
const logout = (original) => (schemes) => {
  fetch(place.dataset.signOut, { method: "POST", redirect: "manual" });
  return original(schemes);
};

SwaggerUIBundle({
  domNode: place,
  url: place.dataset.schema,
  deepLinking: true,
  tryItOutEnabled: true,
  defaultModelsExpandDepth: 0,
  validatorUrl: null,
  requestInterceptor: (request) => Object.assign(request, { userFetch: fetchKeepingBytes }),
  plugins: [{ statePlugins: { auth: { wrapActions: { logout } } } }],
});
