from aws_cdk import App, Fn, Stack
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from aws_cdk.aws_sns_subscriptions import EmailSubscription
from constructs import Construct
from etcd_warden import BackupProps, EtcdCluster, RetentionProps, VolumeProps


class MyEtcdStack(Stack):
    """Three members in three zones, and a way in for Kubernetes' API servers."""

    def __init__(self, scope: Construct, construct_id: str, **kwargs) -> None:
        super().__init__(scope, construct_id, **kwargs)

        # A stack without env would get two zones, and two cannot survive the loss of either.
        zones = [Fn.select(index, Fn.get_azs()) for index in range(3)]
        vpc = ec2.Vpc(self, "Vpc", availability_zones=zones)

        cluster = EtcdCluster(
            self,
            "Etcd",
            vpc=vpc,
            cluster_name="k8s",
            etcd_version="3.6.14",
            volume=VolumeProps(size_gib=40),
            backup=BackupProps(retention=RetentionProps(daily=30)),
        )
        cluster.alarm_topic.add_subscription(EmailSubscription("ops@example.com"))

        # Give this group and this role to the API servers' instances.
        api_servers = ec2.SecurityGroup(self, "ApiServers", vpc=vpc)
        role = iam.Role(self, "ApiServerRole", assumed_by=iam.ServicePrincipal("ec2.amazonaws.com"))
        api_servers.connections.allow_to_default_port(cluster)
        cluster.add_client("apiserver").grant_read(role)


app = App()
MyEtcdStack(app, "MyEtcdStack")
app.synth()
