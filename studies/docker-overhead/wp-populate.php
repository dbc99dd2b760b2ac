<?php
// wp-populate.php SITE THEME: installs WordPress, and writes twenty posts.
declare(strict_types=1);

define('WP_INSTALLING', true);
define('WP_DEFAULT_THEME', $argv[2]);

// In place of WordPress's own, which sends mail.
function wp_new_blog_notification(): void
{
}

require $argv[1] . '/wp-load.php';
require ABSPATH . 'wp-admin/includes/upgrade.php';
wp_install('Energy', 'nobody', 'nobody@example.invalid', false);
foreach (range(1, 20) as $number) {
    $text = str_repeat("<p>This is one of the paragraphs of post $number.</p>", 10 + $number);
    wp_insert_post(['post_title' => "Post $number", 'post_content' => $text, 'post_status' => 'publish', 'post_author' => 1]);
}
