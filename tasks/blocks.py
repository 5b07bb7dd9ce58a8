"""The plugin's Prefect blocks. Every server and worker imports this module, so it stays light."""

from typing import Any, Self

from prefect.blocks.core import Block
from prefect.blocks.fields import SecretDict
from pydantic import Field, model_validator


class DaskCluster(Block):
    """A Dask cluster for kscout: the address of a running one, or a class that starts one."""

    _block_type_name = "kscout Dask Cluster"
    _block_type_slug = "kscout-dask-cluster"

    address: str | None = Field(
        None, description="A running scheduler, such as tls://dask:8786. It is left running."
    )
    tls_ca_file: str | None = Field(None, description="Path of the authority's certificate.")
    tls_cert: str | None = Field(None, description="Path of the client's certificate.")
    tls_key: str | None = Field(None, description="Path of the client's key.")
    cluster_class: str | None = Field(
        None,
        description="A class to start for each run and close afterwards, such as "
        "distributed.LocalCluster, dask_kubernetes.operator.KubeCluster or coiled.Cluster.",
    )
    cluster_kwargs: SecretDict = Field(
        default_factory=lambda: SecretDict({}), description="The class's arguments."
    )
    adapt_kwargs: dict[str, Any] | None = Field(
        None, description='Arguments of the cluster\'s adapt(), such as {"maximum": 20}.'
    )
    worker_timeout: float = Field(300, gt=0, description="Seconds to wait for the first worker.")

    @model_validator(mode="after")
    def _is_one_kind_of_cluster(self) -> Self:
        if bool(self.address) == bool(self.cluster_class):
            raise ValueError("Give either address or cluster_class.")
        if self.address and (self.cluster_kwargs.get_secret_value() or self.adapt_kwargs):
            raise ValueError("cluster_kwargs and adapt_kwargs go with cluster_class, not address.")
        if self.cluster_class and (self.tls_ca_file or self.tls_cert or self.tls_key):
            raise ValueError("The TLS files go with address; a class takes them in cluster_kwargs.")
        return self


class StorageCredentials(Block):
    """The fsspec options with which kscout opens the URLs of one protocol."""

    _block_type_name = "kscout Storage Credentials"
    _block_type_slug = "kscout-storage-credentials"

    protocol: str = Field("s3", description="The URLs that get the options: s3, gs, abfs, ...")
    options: SecretDict = Field(
        description='fsspec storage options, such as {"key": "...", "secret": "..."}.'
    )
