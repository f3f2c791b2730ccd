from fastapi import APIRouter, Request
from fastapi.responses import FileResponse

from app.api.bodies import RAW_BODY, received_file
from app.api.files import download
from app.api.parameters import Cursor, PageSize, TheService
from app.api.problems import documented
from app.intake.uploads import check_name
from benchd import ModelInfo
from benchd.jobs import Ref
from benchd.reports import Page

router = APIRouter(prefix="/models", tags=["models"])


@router.put("/{name}", openapi_extra=RAW_BODY, responses=documented(413))
async def put_model(name: str, request: Request, service: TheService) -> ModelInfo:
    """Stores and inspects a model: `curl -T detector.tflite localhost:8000/models/`."""
    check_name(name)
    async with received_file(request, service) as upload:
        return (await service.uploads.put("model", name, upload)).model_info()


@router.get("")
async def list_models(service: TheService, cursor: Cursor = None, limit: PageSize = 50) -> Page[ModelInfo]:
    """The models that have a name, the newest name first."""
    blobs, next_cursor = await service.store.catalog.page("model", cursor, limit)
    return Page[ModelInfo](items=[blob.model_info() for blob in blobs], next_cursor=next_cursor)


@router.get("/{ref}", responses=documented(404))
async def get_model(ref: str, service: TheService) -> ModelInfo:
    """A model's facts, by its name or by `sha256:<hex>`."""
    return (await service.uploads.find(Ref("model", "ref", ref))).blob.model_info()


@router.get("/{ref}/content", response_class=FileResponse, responses=documented(404))
async def get_model_content(ref: str, service: TheService) -> FileResponse:
    return download(await service.uploads.find(Ref("model", "ref", ref)))
