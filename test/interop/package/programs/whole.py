import aws_cdk as cdk
import etcd_warden as warden
from aws_cdk import aws_cloudwatch, aws_cloudwatch_actions, aws_kms, aws_logs, aws_secretsmanager
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from aws_cdk import aws_s3 as s3

# whole.ts in Python. Props come as classes and as dicts, and None stands where that program gives nothing.

app = cdk.App()
vault = cdk.Stack(app, "Vault", env=cdk.Environment(account="210987654321", region="eu-north-1"))
copy = warden.EtcdBackupCopy(
    vault,
    "Copy",
    bucket_name="copies",
    cluster_name="whole",
    source_account="123456789012",
    undelete_days=30,
    object_lock=s3.ObjectLockRetention.compliance(cdk.Duration.days(30)),
)

stack = cdk.Stack(app, "Whole", env=cdk.Environment(account="123456789012", region="eu-west-1"))
vpc = ec2.Vpc(stack, "Vpc")
bucket = s3.Bucket(stack, "Bucket")
cluster = warden.EtcdCluster(
    stack,
    "Etcd",
    vpc=vpc,
    cluster_name="whole",
    size=5,
    spares=1,
    vpc_subnets=ec2.SubnetSelection(subnets=vpc.private_subnets),
    endpoints=warden.EtcdEndpoints(stack, "Endpoints", vpc=vpc, except_=["ssm"], vpc_subnets=None),
    backup=warden.BackupProps(
        bucket=bucket,
        every_minutes=30,
        loss_window_seconds=2.5,
        retention={"recent_hours": 12, "hourly": None, "daily": 0},
        copy=warden.CopyProps(
            bucket=copy.bucket,
            retention=warden.RetentionProps(hourly=1, daily=None),
            authorities_region="eu-north-1",
        ),
    ),
    drill={"every_hours": 12, "compute_size": "medium", "enabled": None},
    maintenance=warden.MaintenanceProps(keep_history_seconds=0, defragment_at_mib=200),
    monitoring=warden.MonitoringProps(omit_alarms=["LongPause"], log_retention=aws_logs.RetentionDays.ONE_YEAR),
    recovery="manual",
    instance_type=ec2.InstanceType.of(ec2.InstanceClass.M7I, ec2.InstanceSize.LARGE),
    machine_image=ec2.MachineImage.generic_linux({"eu-west-1": "ami-0123456789abcdef0"}),
    image_revision=None,
    extra_user_data=["true"],
    volume={"size_gib": 50, "iops": 4000, "throughput": 250, "kms_key": aws_kms.Key(stack, "Key")},
    etcd_version=None,
    etcd_archive=warden.EtcdArchive(bucket=bucket, key="etcd.tar.gz", sha256="a" * 64, version="3.6.14"),
    etcd_flags=["--log-level=warn"],
    initial_seed=warden.InitialSeed(bucket=bucket, key="seed.db", bare_db=True),
    client_ca=aws_secretsmanager.Secret(stack, "Ca"),
    dns_names=["etcd.example.test"],
    authentication=True,
    removal_policy=cdk.RemovalPolicy.DESTROY,
)
warden.EtcdCluster(
    stack,
    "Plain",
    vpc=vpc,
    cluster_name="plain",
    size=None,
    etcd_sha256=None,
    backup={"copy": None, "retention": {}},
    volume=warden.VolumeProps(),
    monitoring={},
)

role = iam.Role(stack, "Role", assumed_by=iam.AccountRootPrincipal())
role.node.add_dependency(cluster.ready)
cluster.add_client("reader", days=90, prefixes=["/a/"], read_only=True).grant_read(role)
cluster.grant_admin(role)
cluster.grant_read_only(role)
cluster.grant_read_backups(role)
cluster.allow_reseed_from(bucket, None)
cluster.allow_metrics_from(ec2.Peer.ipv4("10.0.0.0/8"))
cluster.alarms["QuorumLost"].add_ok_action(aws_cloudwatch_actions.SnsAction(cluster.alarm_topic))
left = [cluster.metric("Paused", statistic="Maximum"), cluster.metric_healthy()]
cluster.dashboard.add_widgets(aws_cloudwatch.GraphWidget(left=left))
cdk.CfnOutput(stack, "Alarms", value=",".join(cluster.alarms))
app.synth()
