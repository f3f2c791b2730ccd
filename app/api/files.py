from fastapi import APIRouter, Request
from fastapi.responses import FileResponse

from app.api.bodies import RAW_BODY, received_file
from app.api.parameters import TheService
from app.api.problems import documented
from app.host import descriptors
from app.intake.uploads import Source, check_name
from benchd import FileInfo
from benchd.jobs import Ref

router = APIRouter(prefix="/files", tags=["files"])


def download(source: Source) -> FileResponse:
    descriptors.require_spare()
    return FileResponse(
        source.path,
        media_type="application/octet-stream",
        filename=source.blob.name,
        headers={"ETag": f'"{source.blob.sha256}"'},
    )


@router.put("/{name}", openapi_extra=RAW_BODY, responses=documented(413))
async def put_file(name: str, request: Request, service: TheService) -> FileInfo:
    """Stores a file for jobs to name, such as an input tensor."""
    check_name(name)
    async with received_file(request, service) as upload:
        return (await service.uploads.put("file", name, upload)).file_info()


@router.get("/{name}", response_class=FileResponse, responses=documented(404))
async def get_file(name: str, service: TheService) -> FileResponse:
    """A file's bytes, by its name or by `sha256:<hex>`."""
    return download(await service.uploads.find(Ref("file", "name", name)))
