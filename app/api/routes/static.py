"""Static files of the dashboard and the API reference. They load nothing from other origins."""

from pathlib import Path

from fastapi import Request, Response
from starlette.routing import Route
from starlette.staticfiles import StaticFiles

_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; "
    "img-src 'self' data: blob:; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _CONTENT_SECURITY_POLICY,
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",  # Otherwise browsers mix old and new files after an upgrade.
}
_APP_DIRECTORY = Path(__file__).parents[2]
_DASHBOARD_FILES = StaticFiles(directory=_APP_DIRECTORY / "dashboard", check_dir=False)
_REFERENCE_FILES = StaticFiles(
    directory=_APP_DIRECTORY / "api" / "reference", packages=[("fastapi_offline", "static")]
)


def _create_site_routes(index_path: str, asset_prefix: str, files: StaticFiles) -> list[Route]:
    async def send_file(request: Request) -> Response:
        name = request.path_params.get("name", "index.html")
        response = await files.get_response(name, request.scope)
        response.headers.update(_HEADERS)
        return response

    return [Route(index_path, send_file), Route(f"{asset_prefix}/{{name:path}}", send_file)]


ROUTES = [
    *_create_site_routes("/", "/static", _DASHBOARD_FILES),
    *_create_site_routes("/docs", "/docs", _REFERENCE_FILES),
]
